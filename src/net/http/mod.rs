//! One request: who may be contacted, with which login, and redirects.

mod failure;
mod hosts;
mod retry;
mod route;

use std::fmt;
use std::io::{self, Read as _};
use std::path::PathBuf;
use std::time::Duration;

use log::debug;
use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CACHE_CONTROL, ETAG, HeaderName, LAST_MODIFIED, LOCATION, RANGE,
    RETRY_AFTER,
};
use url::Url;

pub use self::failure::Failure;
use self::failure::is_transient;
use self::hosts::Hosts;
pub use self::retry::{Patience, retrying};
use self::route::{Clients, Route};
use crate::ecosystem::netrc::Login;
use crate::host::cache::variable;
use crate::host::logins::{LoginFiles, Logins};
use crate::host::mirrors::Mirrors;
use crate::types::error::{Error, Result};

const MAX_REDIRECTS: usize = 10;
/// For pages and release files, which are read into memory.
const MAX_PAGE: u64 = 64 << 20;

/// What kind of server is asked, and so which of the machine's settings apply.
#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    /// `.netrc`.
    Web,
    /// apt's proxy and logins, and then `.netrc`.
    Apt,
    /// None: a container registry has logins of its own.
    Registry,
}

/// One place to ask.
pub struct Address {
    pub url: Url,
    pub service: Service,
    /// A mirror's own host is always allowed.
    pub is_mirror: bool,
    pub authorization: Option<String>,
    /// Asks caches on the way not to answer with their copy.
    pub revalidate: bool,
}

impl Address {
    pub fn new(url: Url) -> Self {
        Self { url, service: Service::Web, is_mirror: false, authorization: None, revalidate: false }
    }

    pub fn under(root: &str, path: &str, is_mirror: bool) -> Result<Self, Failure> {
        let url = Url::parse(&format!("{}/{path}", root.trim_end_matches('/')));
        Ok(Self { is_mirror, ..Self::new(url.map_err(|error| Failure::Final(error.to_string()))?) })
    }
}

/// The time that a variable gives.
fn seconds(name: &str, default: u32, least: u32) -> Result<Duration> {
    let seconds = variable(name).map_or(Some(default), |text| text.parse().ok().filter(|seconds| *seconds >= least));
    let invalid = || Error::invalid(format!("{name} is not a time")).help(format!("write seconds, as in {default}"));
    Ok(Duration::from_secs(seconds.ok_or_else(invalid)?.into()))
}

pub fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// Where `from` leads, with its login if both have one origin.
pub fn with_login_of(from: &Url, mut to: Url) -> Url {
    if to.origin() == from.origin() && !from.username().is_empty() {
        let _ = (to.set_username(from.username()), to.set_password(from.password()));
    }
    to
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
    clients: Clients,
    pub logins: Logins,
    hosts: Hosts,
}

pub fn only_hosts() -> Option<Vec<String>> {
    variable("ENVGEN_ONLY_HOSTS").map(|hosts| hosts.split(',').map(|host| host.trim().to_lowercase()).collect())
}

impl<'a> Http<'a> {
    pub fn new(offline: bool, mirrors: &'a Mirrors<'a>) -> Self {
        let (clients, logins, hosts) = Default::default();
        Self { offline, mirrors, only_hosts: only_hosts(), clients, logins, hosts }
    }

    fn login_files(&self, service: Service) -> Vec<&LoginFiles> {
        match service {
            Service::Web => vec![self.logins.of_netrc()],
            Service::Apt => vec![self.logins.of_apt(), self.logins.of_netrc()],
            Service::Registry => Vec::new(),
        }
    }

    /// For one hop of a request, unless that has a login in its URL, or a redirect has led it out of HTTPS.
    fn login(&self, address: &Address, url: &Url) -> Option<&(PathBuf, Login)> {
        let is_downgraded = address.url.scheme() == "https" && url.scheme() != "https";
        let has_login = !address.url.username().is_empty() && url.origin() == address.url.origin();
        if is_downgraded || has_login || !url.username().is_empty() {
            return None;
        }
        self.login_files(address.service).into_iter().find_map(|files| files.find(url))
    }

    /// For an answer that is not the file. A refusal says which login it was given.
    fn failure(&self, address: &Address, response: &Response) -> Failure {
        let status = response.status();
        let message = match (status, self.login(address, response.url())) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Some((file, _))) => {
                Some(format!("it was given the login from {}", file.display()))
            }
            (StatusCode::UNAUTHORIZED, None) if !address.url.username().is_empty() => {
                Some("it was given the login in the mirror's address".to_owned())
            }
            (StatusCode::UNAUTHORIZED, None) => {
                self.login_files(address.service).iter().find_map(|files| files.unreadable.first().cloned())
            }
            _ => None,
        };
        Failure::Status { status, message, wait: None }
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
    /// Credentials in the URL, and an `Authorization`, survive only a redirect within their origin.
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
            self.hosts.check(&url)?;
            let route = Route::to(&url, address.service);
            let client = self.clients.get(&route, &self.logins).map_err(Failure::Local)?;
            let mut request = request(&client, url.clone())?;
            if let Some(authorization) = &address.authorization
                && url.origin() == address.url.origin()
            {
                request = request.header(AUTHORIZATION, authorization);
            } else if let Some((_, login)) = self.login(address, &url) {
                request = request.basic_auth(&login.user, Some(&login.password));
            }
            if address.revalidate {
                request = request.header(CACHE_CONTROL, "no-cache");
            }
            let request = request.build().map_err(|error| Failure::Final(error.without_url().to_string()))?;
            let method = request.method().clone();
            let log = |outcome: &dyn fmt::Display| debug!("{method} {}: {outcome}", self.shown(&url, hop > 0));
            let response = client.execute(request).map_err(|error| self.hosts.failed(&url, &route, error));
            let response = response.inspect_err(|failure| log(failure))?;
            self.hosts.answered(&url);
            let status = response.status();
            log(&status);
            if is_transient(status) {
                let wait = header(&response, RETRY_AFTER).and_then(wait);
                return Err(Failure::Status { status, message: None, wait });
            }
            match header(&response, LOCATION).map(|target| url.join(target)) {
                Some(Ok(target)) if status.is_redirection() => url = with_login_of(&address.url, target),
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
            _ => Err(self.failure(address, &response)),
        }
    }

    /// Succeeds if the file is there. Not every server takes a HEAD, so this asks for one byte.
    ///
    /// Returns what the server calls the file's present state, if it says.
    pub fn probe(&self, address: &Address) -> Result<Option<String>, Failure> {
        let response = retrying(|| self.send(address, |client, url| Ok(client.get(url).header(RANGE, "bytes=0-0"))))?;
        match response.status() {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                Ok(header(&response, ETAG).or_else(|| header(&response, LAST_MODIFIED)).map(str::to_owned))
            }
            _ => Err(self.failure(address, &response)),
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
