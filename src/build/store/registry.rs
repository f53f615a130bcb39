//! A container registry as a store.

use std::path::Path;
use std::time::Duration;

use fs_err as fs;
use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};

use super::{CACHE, CacheTag, Store};
use crate::ecosystem::oci::{Descriptor, MANIFEST};
use crate::net::http::{Address, Failure, header, retrying};
use crate::net::{Fetcher, Session};
use crate::types::error::{Error, Result};
use crate::types::namespace::Namespace;

/// An upload is given up if it is slower than this many bytes a second.
const SLOWEST: u64 = 100 << 10;

pub struct Registry<'a> {
    pub namespace: &'a Namespace,
    fetcher: &'a Fetcher<'a>,
    session: Session,
}

impl<'a> Registry<'a> {
    pub fn new(namespace: &'a Namespace, fetcher: &'a Fetcher<'a>) -> Self {
        Self { namespace, fetcher, session: Session::new(namespace.clone(), true) }
    }

    fn explain(&self, action: &str, repository: &str, failure: Failure) -> Error {
        let help = if failure.is_refusal() && self.session.has_credential() {
            "check that the password is right, and that its account may do this"
        } else if failure.is_refusal() {
            "run `docker login`, or set ENVGEN_REGISTRY_USERNAME and ENVGEN_REGISTRY_PASSWORD"
        } else if failure.status() == Some(StatusCode::TOO_MANY_REQUESTS) {
            "it limits requests: log in, use another registry, or try later"
        } else {
            "check the registry's name and the network; write http:// before the name if it has no TLS"
        };
        failure.into_error(|why| {
            Error::failed(format!("cannot {action} {}/{repository}: {why}", self.namespace)).help(help)
        })
    }

    fn read<T>(&self, repository: &str, attempt: impl FnMut() -> Result<T, Failure>) -> Result<T> {
        retrying(attempt).map_err(|failure| self.explain("read", repository, failure))
    }

    fn write(&self, repository: &str, mut attempt: impl FnMut() -> Result<Response, Failure>) -> Result<()> {
        let checked = || match attempt()?.status() {
            status if status.is_success() => Ok(()),
            status => Err(status.into()),
        };
        retrying(checked).map_err(|failure| self.explain("push to", repository, failure))
    }

    fn find_blob(&self, repository: &str, blob: &Descriptor) -> Result<Option<Address>> {
        self.read(repository, || self.session.blob(&self.fetcher.http, repository, blob.digest))
    }

    /// Fails now, and not after an hour of compiling, if nothing can be pushed.
    pub fn check_access(&self, repository: &str) -> Result<()> {
        self.write(repository, || self.begin_upload(repository, ""))
    }

    fn begin_upload(&self, repository: &str, query: &str) -> Result<Response, Failure> {
        let url = self.session.url(repository, &format!("blobs/uploads/{query}"))?;
        self.session
            .send(&self.fetcher.http, repository, &url, |client, url| Ok(client.post(url).header(CONTENT_LENGTH, 0)))
    }
}

impl Store for Registry<'_> {
    fn manifest(&self, CacheTag { repository, tag, .. }: &CacheTag) -> Result<Option<Vec<u8>>> {
        self.read(repository, || match self.session.manifest(&self.fetcher.http, repository, tag) {
            // Some registries do not tell a repository that is not there yet from a private one.
            Err(failure) if repository != CACHE && failure.is_refusal() => Ok(None),
            answer => answer,
        })
    }

    fn has_blob(&self, repository: &str, blob: &Descriptor) -> Result<bool> {
        Ok(self.find_blob(repository, blob)?.is_some())
    }

    fn get_blob(&self, repository: &str, blob: &Descriptor) -> Result<bool> {
        let Some(address) = self.find_blob(repository, blob)? else { return Ok(false) };
        let digest =
            self.fetcher.transfer(&format!("{repository} {}", blob.digest.short()), &address, Some(blob.digest));
        digest.map(|_| true).map_err(|failure| self.explain("read", repository, failure))
    }

    fn put_blob(&self, repository: &str, blob: &Descriptor, path: &Path) -> Result<()> {
        // Most layers of an image are those of its `dev`, which the registry can link to.
        let mut query = String::new();
        if repository != CACHE && self.has_blob(CACHE, blob)? {
            query = format!("?mount=sha256:{}&from={}", blob.digest, self.namespace.repository(CACHE));
        }
        self.write(repository, || {
            let begun = self.begin_upload(repository, &query)?;
            if begun.status() != StatusCode::ACCEPTED {
                return Ok(begun);
            }
            let url = header(&begun, LOCATION).and_then(|location| begun.url().join(location).ok());
            let mut url = url.ok_or_else(|| Failure::Final("it did not say where to upload".into()))?;
            url.query_pairs_mut().append_pair("digest", &format!("sha256:{}", blob.digest));
            self.session.send(&self.fetcher.http, repository, &url, |client, url| {
                let request = client.put(url).header(CONTENT_TYPE, "application/octet-stream");
                let request = request.timeout(Duration::from_secs(120 + blob.size / SLOWEST));
                Ok(request.body(fs::File::open(path)?.into_parts().0))
            })
        })
    }

    fn put_manifest(&self, CacheTag { repository, tag, .. }: &CacheTag, bytes: &[u8]) -> Result<()> {
        self.write(repository, || {
            self.session.send(
                &self.fetcher.http,
                repository,
                &self.session.url(repository, &format!("manifests/{tag}"))?,
                |client, url| Ok(client.put(url).header(CONTENT_TYPE, MANIFEST).body(bytes.to_vec())),
            )
        })
    }
}
