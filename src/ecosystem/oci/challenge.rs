//! A registry's `WWW-Authenticate` header.

#[derive(Debug, PartialEq)]
pub enum Challenge {
    Basic,
    /// `query` is what the token service at `realm` must be asked: the service, and each scope.
    Bearer {
        realm: String,
        query: Vec<(String, String)>,
    },
}

/// Splits `name="value"` off the front. A quoted value can hold commas.
fn parameter(text: &str) -> Option<(String, String, &str)> {
    let (name, rest) = text.trim_start_matches([',', ' ']).split_once('=')?;
    let (value, rest) = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => rest.split_once(',').unwrap_or((rest, "")),
    };
    Some((name.trim().to_lowercase(), value.to_owned(), rest))
}

impl Challenge {
    pub fn parse(header: &str) -> Option<Self> {
        let (scheme, mut rest) = header.split_once(' ').unwrap_or((header, ""));
        if scheme.eq_ignore_ascii_case("basic") {
            return Some(Self::Basic);
        }
        let (mut realm, mut query) = (None, Vec::new());
        while let Some((name, value, after)) = parameter(rest) {
            match name.as_str() {
                "realm" => realm = Some(value),
                "service" => query.push((name, value)),
                "scope" => query.extend(value.split(' ').map(|scope| (name.clone(), scope.to_owned()))),
                _ => {}
            }
            rest = after;
        }
        Some(Self::Bearer { realm: realm.filter(|_| scheme.eq_ignore_ascii_case("bearer"))?, query })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_inside_quotes_split_nothing() {
        let header =
            r#"Bearer realm="https://a.example/t", service=s,scope="repository:a:pull,push repository:b:pull""#;
        let query = [("service", "s"), ("scope", "repository:a:pull,push"), ("scope", "repository:b:pull")];
        let query = query.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        assert_eq!(Challenge::parse(header), Some(Challenge::Bearer { realm: "https://a.example/t".into(), query }));
        assert_eq!(Challenge::parse(r#"basic realm="x""#), Some(Challenge::Basic));
        assert_eq!(Challenge::parse(r#"Bearer realm="x"#), None);
    }
}
