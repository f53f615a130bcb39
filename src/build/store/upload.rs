//! One blob on its way to a registry. A large one goes in chunks, so that a fault loses no more than one of them.

use std::io::{Read as _, Seek as _, SeekFrom};
use std::path::Path;
use std::time::Duration;

use fs_err as fs;
use log::debug;
use reqwest::blocking::{Body, Response};
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, LOCATION, RANGE};
use reqwest::{Method, StatusCode};
use url::Url;

use crate::ecosystem::oci::Descriptor;
use crate::net::Session;
use crate::net::http::{Failure, Http, header};

/// ECR takes parts of 5 to 20 MiB.
const CHUNK: u64 = 16 << 20;

/// A request is given up if it is slower than this many bytes a second.
const SLOWEST: u64 = 100 << 10;

/// How often a registry may lose what it has been sent, before it gets the blob in one piece.
const MAX_RESTARTS: u32 = 2;

pub struct Upload<'a> {
    session: &'a Session,
    http: &'a Http<'a>,
    repository: &'a str,
    blob: &'a Descriptor,
    path: &'a Path,
    /// It may ask the registry to take the blob from another repository.
    query: String,
    chunk: u64,
    restarts: u32,
    state: State,
}

enum State {
    New,
    /// The registry has this many bytes, and wants the next at this address.
    At(Url, u64),
    /// A chunk may have arrived, whole or in part.
    Unsure(Url),
}

pub fn begin(session: &Session, http: &Http<'_>, repository: &str, query: &str) -> Result<Response, Failure> {
    let url = session.url(repository, &format!("blobs/uploads/{query}"))?;
    session.send(http, repository, &url, |client, url| Ok(client.post(url).header(CONTENT_LENGTH, 0)))
}

pub fn succeeded(response: Response) -> Result<(), Failure> {
    if response.status().is_success() { Ok(()) } else { Err(Session::failure(response)) }
}

fn location(response: &Response) -> Option<Url> {
    response.url().join(header(response, LOCATION)?).ok()
}

impl<'a> Upload<'a> {
    pub fn new(
        session: &'a Session,
        http: &'a Http<'a>,
        repository: &'a str,
        blob: &'a Descriptor,
        path: &'a Path,
        query: String,
    ) -> Self {
        Self { session, http, repository, blob, path, query, chunk: CHUNK, restarts: 0, state: State::New }
    }

    /// Sends one more piece. Returns whether that was the last. After a failure, it can be called again.
    pub fn step(&mut self) -> Result<bool, Failure> {
        if let State::Unsure(url) = &self.state {
            match self.ask_progress(url)? {
                Some(state) => self.state = state,
                None => self.restart(),
            }
        }
        if let State::New = self.state {
            let begun = begin(self.session, self.http, self.repository, &self.query)?;
            if begun.status() != StatusCode::ACCEPTED {
                return succeeded(begun).map(|()| true);
            }
            let least = begun.headers().get("oci-chunk-min-length").and_then(|value| value.to_str().ok()?.parse().ok());
            self.chunk = self.chunk.max(least.unwrap_or_default());
            let url = location(&begun).ok_or_else(|| Failure::Final("it did not say where to upload".into()))?;
            self.state = State::At(url, 0);
        }
        match std::mem::replace(&mut self.state, State::New) {
            State::At(url, sent) if self.blob.size > self.chunk && sent < self.blob.size => {
                self.patch(url, sent).map(|()| false)
            }
            State::At(url, sent) => self.close(url, sent).map(|()| true),
            _ => Ok(false),
        }
    }

    fn restart(&mut self) {
        (self.state, self.restarts) = (State::New, self.restarts + 1);
        if self.restarts > MAX_RESTARTS {
            self.chunk = u64::MAX;
        }
    }

    /// `None` if the upload cannot go on.
    fn ask_progress(&self, url: &Url) -> Result<Option<State>, Failure> {
        let response = match self.session.send(self.http, self.repository, url, |client, url| Ok(client.get(url))) {
            Err(failure) if !failure.is_transient() => return Ok(None),
            answer => answer?,
        };
        // The range names the last byte, and is `0-0` for none too.
        let last = header(&response, RANGE).and_then(|range| range.rsplit('-').next()?.parse::<u64>().ok());
        let last = last.filter(|last| response.status().is_success() && (1..self.blob.size).contains(last));
        debug!("upload {}: the registry has it up to byte {last:?}", self.blob.digest);
        Ok(last.map(|last| State::At(location(&response).unwrap_or_else(|| url.clone()), last + 1)))
    }

    fn patch(&mut self, url: Url, sent: u64) -> Result<(), Failure> {
        let end = self.blob.size.min(sent.saturating_add(self.chunk));
        match self.send(Method::PATCH, &url, sent, end) {
            Ok(response) if response.status().is_success() => {
                self.state = State::At(location(&response).unwrap_or(url), end)
            }
            Err(failure) if failure.is_transient() => {
                self.state = State::Unsure(url);
                return Err(failure);
            }
            // Some registries take no chunks, or only small ones.
            _ if sent == 0 => self.chunk = u64::MAX,
            _ => self.restart(),
        }
        Ok(())
    }

    fn close(&mut self, url: Url, sent: u64) -> Result<(), Failure> {
        let mut named = url.clone();
        named.query_pairs_mut().append_pair("digest", &format!("sha256:{}", self.blob.digest));
        if sent > 0 {
            self.state = State::Unsure(url);
        }
        succeeded(self.send(Method::PUT, &named, sent, self.blob.size)?)
    }

    fn send(&self, method: Method, url: &Url, start: u64, end: u64) -> Result<Response, Failure> {
        self.session.send(self.http, self.repository, url, |client, url| {
            let (mut file, length) = (fs::File::open(self.path)?, end - start);
            file.seek(SeekFrom::Start(start))?;
            let mut request = client.request(method.clone(), url).header(CONTENT_TYPE, "application/octet-stream");
            if method == Method::PATCH {
                request = request.header(CONTENT_RANGE, format!("{start}-{}", end - 1));
            }
            Ok(request
                .timeout(Duration::from_secs(120 + length / SLOWEST))
                .body(Body::sized(file.take(length), length)))
        })
    }
}
