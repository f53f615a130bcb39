//! The pages of a Python index, which alone know where its files are.

use percent_encoding::percent_decode_str;
use reqwest::StatusCode;
use url::Url;

use super::Fetcher;
use super::http::{Address, Failure, retrying};
use crate::types::digest::Digest;
use crate::types::text::decode;

#[derive(Clone)]
pub struct Link {
    pub name: String,
    /// Without its fragment.
    pub url: Url,
    pub sha256: Option<Digest>,
}

pub fn links(page: &Url, html: &str) -> Vec<Link> {
    let link = |href: &str| {
        let mut url = page.join(&href.replace("&amp;", "&")).ok()?;
        let sha256 = url.fragment().and_then(|fragment| fragment.strip_prefix("sha256=")?.parse().ok());
        url.set_fragment(None);
        let name = percent_decode_str(url.path_segments()?.next_back()?).decode_utf8().ok()?.into_owned();
        Some(Link { name, url, sha256 })
    };
    html.split("href=").skip(1).filter_map(|rest| rest.split(['"', '\'']).nth(1)).filter_map(link).collect()
}

impl Fetcher<'_> {
    /// Only a clear no is one. Else whoever takes the name on a later index would win whenever this one is down.
    pub(super) fn has_project(&self, index: &str, project: &str) -> Result<bool, Failure> {
        let address = Address::under(index, &format!("{project}/"), false)?;
        // PyTorch's index answers 403 for what it does not have. uv makes the same exception.
        let is_pytorch = address.url.host_str().is_some_and(|host| host.ends_with(".pytorch.org"));
        match retrying(|| self.http.send(&address, |client, url| Ok(client.get(url))))?.status() {
            StatusCode::NOT_FOUND => Ok(false),
            StatusCode::FORBIDDEN if is_pytorch => Ok(false),
            status if status.is_success() => Ok(true),
            status => Err(status.into()),
        }
    }

    pub(super) fn project_files(&self, index: &str, project: &str, is_mirror: bool) -> Result<Vec<Link>, Failure> {
        let (page, html) = self.http.bytes(&Address::under(index, &format!("{project}/"), is_mirror)?)?;
        Ok(links(&page, &decode(&html)))
    }
}
