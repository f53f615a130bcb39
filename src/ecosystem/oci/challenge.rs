//! A registry's `WWW-Authenticate` header.

use http_auth::{ChallengeParser, ChallengeRef};

#[derive(Debug, PartialEq)]
pub enum Challenge {
    Basic,
    /// `query` is what the token service at `realm` must be asked: the service, and each scope.
    Bearer {
        realm: String,
        query: Vec<(String, String)>,
    },
}

impl Challenge {
    /// The first of the header's challenges that envgen can answer.
    pub fn parse(header: &str) -> Option<Self> {
        ChallengeParser::new(header).map_while(Result::ok).find_map(Self::of)
    }

    fn of(ChallengeRef { scheme, params }: ChallengeRef<'_>) -> Option<Self> {
        if scheme.eq_ignore_ascii_case("basic") {
            return Some(Self::Basic);
        }
        if !scheme.eq_ignore_ascii_case("bearer") {
            return None;
        }
        let (mut realm, mut query) = (None, Vec::new());
        for (name, value) in params {
            let (name, value) = (name.to_lowercase(), value.to_unescaped());
            match name.as_str() {
                "realm" => realm = Some(value),
                "service" => query.push((name, value)),
                "scope" => query.extend(value.split(' ').map(|scope| (name.clone(), scope.to_owned()))),
                _ => {}
            }
        }
        Some(Self::Bearer { realm: realm?, query })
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

    #[test]
    fn a_scheme_that_is_unknown_is_passed_over() {
        assert_eq!(Challenge::parse(r#"Negotiate, Basic realm="x""#), Some(Challenge::Basic));
        assert_eq!(Challenge::parse("Basic"), Some(Challenge::Basic));
        assert_eq!(Challenge::parse("Negotiate"), None);
    }
}
