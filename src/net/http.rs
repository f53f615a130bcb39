//! One request: who may be contacted, redirects, and which failures are worth another try.

use std::fmt;
use std::io::{self, Read as _};
use std::sync::OnceLock;
use std::time::Duration;

use backon::{BackoffBuilder as _, ExponentialBuilder};
use log::debug;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, HeaderName, LOCATION, RANGE, RETRY_AFTER};
use reqwest::{StatusCode, redirect};
use url::Url;

use crate::host::cache::variable;
use crate::host::mirrors::Mirrors;
use crate::types::digest::Digest;
use crate::types::error::Error;

/// The pauses between four tries.
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_factor(4.0).with_max_times(3);
const MAX_REDIRECTS: usize = 10;
const MAX_WAIT: Duration = Duration::from_secs(30);
/// The longest silence, not the longest download.
const TIMEOUT_SECONDS: u32 = 60;
/// For pages and release files, which are read into memory.
const MAX_PAGE: u64 = 64 << 20;

#[derive(Debug)]
pub enum Failure {
    /// The server's answer, with its own words, and how long it wants to be left alone.
    Status {
        status: StatusCode,
        message: Option<String>,
        wait: Option<Duration>,
    },
    /// May go better next time.
    Transient(String),
    Final(String),
    Mismatch(Digest),
    /// This machine is at fault, so no other location will help.
    Local(Error),
}

fn is_transient(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}

impl Failure {
    pub fn transient(error: &dyn std::error::Error) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self::Transient(root.to_string())
    }

    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Status { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the server wants a login, or another one.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status(), Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_)) || self.status().is_some_and(is_transient)
    }

    /// `explain` gets the reason, unless this machine is at fault.
    pub fn into_error(self, explain: impl FnOnce(String) -> Error) -> Error {
        match self {
            Self::Local(error) => error,
            remote => explain(remote.to_string()),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status { status, message: Some(message), .. } => write!(f, "{status}: {message}"),
            Self::Status { status, .. } => status.fmt(f),
            Self::Transient(why) | Self::Final(why) => f.write_str(why),
            Self::Mismatch(found) => write!(f, "it sent other bytes, with the digest {found}"),
            Self::Local(error) => error.fmt(f),
        }
    }
}

impl From<StatusCode> for Failure {
    fn from(status: StatusCode) -> Self {
        Self::Status { status, message: None, wait: None }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Local(error.into())
    }
}

/// One place to ask.
pub struct Address {
    pub url: Url,
    /// A mirror's own host is always allowed.
    pub is_mirror: bool,
    pub authorization: Option<String>,
}

impl Address {
    pub fn new(url: Url) -> Self {
        Self { url, is_mirror: false, authorization: None }
    }

    pub fn under(root: &str, path: &str, is_mirror: bool) -> Result<Self, Failure> {
        let url = Url::parse(&format!("{}/{path}", root.trim_end_matches('/')));
        Ok(Self { is_mirror, ..Self::new(url.map_err(|error| Failure::Final(error.to_string()))?) })
    }
}

pub fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// `Retry-After` is seconds, or a date.
fn wait(text: &str) -> Option<Duration> {
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let from_date = || Some(jiff::Timestamp::now().duration_until(until()?).try_into().unwrap_or_default());
    text.parse().ok().map(Duration::from_secs).or_else(from_date)
}

pub struct Http<'a> {
    pub offline: bool,
    /// They know what in an address may be a token.
    mirrors: &'a Mirrors<'a>,
    only_hosts: Option<Vec<String>>,
    client: OnceLock<Result<Client, String>>,
}

pub fn only_hosts() -> Option<Vec<String>> {
    variable("ENVGEN_ONLY_HOSTS").map(|hosts| hosts.split(',').map(|host| host.trim().to_lowercase()).collect())
}

pub fn retrying<T>(mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, Failure> {
    for pause in BACKOFF.build() {
        let pause = match attempt() {
            Err(Failure::Status { status, wait: Some(wait), .. }) if wait > MAX_WAIT => return Err(status.into()),
            Err(Failure::Status { wait: Some(wait), .. }) => wait,
            Err(failure) if failure.is_transient() => pause,
            done => return done,
        };
        debug!("retry in {} ms", pause.as_millis());
        std::thread::sleep(pause);
    }
    attempt()
}

impl<'a> Http<'a> {
    pub fn new(offline: bool, mirrors: &'a Mirrors<'a>) -> Self {
        Self { offline, mirrors, only_hosts: only_hosts(), client: OnceLock::new() }
    }

    fn client(&self) -> Result<&Client, Failure> {
        let seconds = variable("ENVGEN_HTTP_TIMEOUT")
            .map_or(Some(TIMEOUT_SECONDS), |text| text.parse().ok().filter(|seconds| *seconds > 0));
        let invalid =
            || Failure::Local(Error::invalid("ENVGEN_HTTP_TIMEOUT is not a time").help("write seconds, as in 60"));
        let timeout = Duration::from_secs(seconds.ok_or_else(invalid)?.into());
        let build = || {
            #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds minutes faster")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let builder = Client::builder().user_agent(concat!("envgen/", env!("CARGO_PKG_VERSION")));
            builder.redirect(redirect::Policy::none()).timeout(timeout).build().map_err(|error| format!("{error:?}"))
        };
        self.client.get_or_init(build).as_ref().map_err(|why| {
            Failure::Local(
                Error::failed(format!("HTTPS cannot be set up: {why}"))
                    .help("install ca-certificates, or set SSL_CERT_FILE"),
            )
        })
    }

    pub fn may_contact(&self, url: &Url) -> Result<(), Failure> {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let named = |allowed: &String| *allowed == host || *allowed == format!("{host}:{port}");
        match &self.only_hosts {
            _ if self.offline => Err(Failure::Final("not tried, because of --offline".into())),
            Some(hosts) if !hosts.iter().any(named) => {
                Err(Failure::Final(format!("{host} is not in ENVGEN_ONLY_HOSTS")))
            }
            _ => Ok(()),
        }
    }

    /// For the log. Where a server has made the address, for a redirect or an upload, even its path may be signed.
    fn shown(&self, url: &Url, is_redirect: bool) -> String {
        if is_redirect {
            return format!("{}/... (redirected)", url.origin().ascii_serialization());
        }
        let shown = self.mirrors.show(url);
        match shown.split_once("/uploads/") {
            Some((start, _)) => format!("{start}/uploads/..."),
            None => shown,
        }
    }

    /// Follows redirects, and gives back any answer that is not worth another try. `request` is called for each hop.
    ///
    /// Credentials in a URL survive only a relative redirect, and an `Authorization` only one within its origin.
    pub fn send(
        &self,
        address: &Address,
        request: impl Fn(&Client, Url) -> io::Result<RequestBuilder>,
    ) -> Result<Response, Failure> {
        let mut url = address.url.clone();
        for hop in 0..=MAX_REDIRECTS {
            if self.offline || !address.is_mirror || url.host() != address.url.host() {
                self.may_contact(&url)?;
            }
            let client = self.client()?;
            let mut request = request(client, url.clone())?;
            if let Some(authorization) = &address.authorization
                && url.origin() == address.url.origin()
            {
                request = request.header(AUTHORIZATION, authorization);
            }
            let unsent = |error: reqwest::Error| Failure::transient(&error.without_url());
            let request = request.build().map_err(unsent)?;
            let method = request.method().clone();
            let log = |outcome: &dyn fmt::Display| debug!("{method} {}: {outcome}", self.shown(&url, hop > 0));
            let response = client.execute(request).map_err(unsent).inspect_err(|failure| log(failure))?;
            let status = response.status();
            log(&status);
            if is_transient(status) {
                let wait = header(&response, RETRY_AFTER).and_then(wait);
                return Err(Failure::Status { status, message: None, wait });
            }
            match header(&response, LOCATION).map(|target| url.join(target)) {
                Some(Ok(target)) if status.is_redirection() => url = target,
                _ => return Ok(response),
            }
        }
        Err(Failure::Final(format!("more than {MAX_REDIRECTS} redirects")))
    }

    /// Asks for the bytes from `offset` on.
    pub fn get(&self, address: &Address, offset: u64) -> Result<Response, Failure> {
        let response = self.send(address, |client, url| {
            // Some servers label a .tar.gz as gzip-encoded. It is the file's own bytes that are pinned.
            let request = client.get(url).header(ACCEPT_ENCODING, "identity").header(ACCEPT, "*/*");
            Ok(if offset > 0 { request.header(RANGE, format!("bytes={offset}-")) } else { request })
        })?;
        match response.status() {
            // The body of any other success, such as 202 or 204, is not the file.
            StatusCode::OK => Ok(response),
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE if offset > 0 => Ok(response),
            status => Err(status.into()),
        }
    }

    /// Succeeds if the file is there. Not every server takes a HEAD, so this asks for one byte.
    pub fn probe(&self, address: &Address) -> Result<(), Failure> {
        match retrying(|| self.send(address, |client, url| Ok(client.get(url).header(RANGE, "bytes=0-0"))))?.status() {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => Ok(()),
            status => Err(status.into()),
        }
    }

    /// A small file, whole, and the address that it finally came from.
    pub fn bytes(&self, address: &Address) -> Result<(Url, Vec<u8>), Failure> {
        retrying(|| {
            let response = self.get(address, 0)?;
            let (url, mut bytes) = (response.url().clone(), Vec::new());
            match response.take(MAX_PAGE + 1).read_to_end(&mut bytes).map_err(|error| Failure::transient(&error))?
                as u64
            {
                length if length > MAX_PAGE => Err(Failure::Final(format!("it is larger than {} MiB", MAX_PAGE >> 20))),
                _ => Ok((url, bytes)),
            }
        })
    }
}
