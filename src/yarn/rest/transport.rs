//! Authenticated HTTP requests to a Hadoop daemon's web port.

use std::{
    collections::HashMap,
    io::{self, Read},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use reqwest::{
    Client, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT, AUTHORIZATION, CONNECTION, COOKIE, HeaderValue, SET_COOKIE, WWW_AUTHENTICATE},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tower::util::AndThenLayer;

use super::{build_response_error, get_origin};
use crate::{
    hadoop::YarnConfiguration,
    util::{fs::MIB, net::http, text},
    yarn::{
        Error,
        security::{
            kerberos::KerberosAuthenticator,
            peer::{self, UntrustedPeerError},
            tls::{self, CertificateVerifier},
        },
    },
};

/// Short, so that a hung ResourceManager is skipped within a failover's scheduling pause.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_CONCURRENT_MODIFICATION_RETRIES: u32 = 3;

#[derive(Clone, Copy)]
pub struct RequestLimits {
    timeout: Duration,
    max_response_bytes: usize,
    keep_alive: bool,
}

impl RequestLimits {
    pub const PROBE: Self = Self { timeout: PROBE_TIMEOUT, max_response_bytes: MIB, keep_alive: true };
    pub const READ: Self = Self { timeout: Duration::from_secs(5), max_response_bytes: 8 * MIB, ..Self::PROBE };
    /// Idle connections to thousands of NodeManagers would exhaust the file descriptors.
    pub const NODE_MANAGER_READ: Self = Self { keep_alive: false, ..Self::READ };
    /// A list of 20,000 nodes is 40 MiB.
    const LIST: Self = Self { timeout: Duration::from_secs(120), max_response_bytes: 256 * MIB, ..Self::PROBE };
    /// Writes queue behind one lock and an edit log.
    const WRITE: Self = Self { timeout: Duration::from_secs(15), ..Self::PROBE };
}

#[derive(Clone, Copy)]
enum Credential {
    /// The server's cookie, if it has set one.
    SessionCookie,
    NewSpnegoToken,
}

/// Builds the transport on first use, so that an unreadable truststore fails only REST, and is read again later.
pub struct LazyTransport {
    site: Option<YarnConfiguration>,
    uses_https: bool,
    transport: OnceLock<HttpTransport>,
}

impl LazyTransport {
    pub fn new(site: Option<YarnConfiguration>, uses_https: bool) -> Self {
        Self { site, uses_https, transport: OnceLock::new() }
    }

    pub fn get_or_init(&self) -> Result<&HttpTransport, Error> {
        if let Some(transport) = self.transport.get() {
            return Ok(transport);
        }
        let transport = HttpTransport::new(self.site.as_ref(), self.uses_https)?;
        Ok(self.transport.get_or_init(|| transport))
    }
}

/// Redirects are never followed, so credentials reach only the URL that the caller passes.
pub struct HttpTransport {
    anonymous_client: Client,
    /// For requests with a credential. It has a separate pool, and verifies the peer of each new connection.
    authenticated_client: OnceLock<Client>,
    verifier: Option<Arc<CertificateVerifier>>,
    kerberos: KerberosAuthenticator,
    /// The `hadoop.auth` cookie of each origin, which saves a Kerberos exchange on every request.
    cookies: Mutex<HashMap<String, HeaderValue>>,
}

impl HttpTransport {
    fn new(site: Option<&YarnConfiguration>, uses_https: bool) -> Result<Self, Error> {
        let verifier = uses_https.then(|| CertificateVerifier::new(site).map(Arc::new));
        let verifier = verifier.transpose().map_err(|error| Error::Tls(error.to_string()))?;
        Ok(Self {
            anonymous_client: http::build_client(verifier.clone().map(tls::build_client_config)),
            authenticated_client: OnceLock::new(),
            verifier,
            kerberos: KerberosAuthenticator::new(site.map_or_default(YarnConfiguration::get_kerberos_logins)),
            cookies: Mutex::default(),
        })
    }

    pub async fn get_json<T: DeserializeOwned>(&self, url: Url, limits: RequestLimits) -> Result<T, Error> {
        let body = read_body(&url, self.execute_request(&url, None, limits).await?, limits).await?;
        serde_json::from_slice(&body).map_err(|error| convert_json_error(&url, &error))
    }

    /// Parses a long response as it arrives, so that it is never buffered in full.
    pub async fn stream_json<T>(&self, url: Url, idle_timeout: Duration) -> Result<T, Error>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let body = self.open_stream(&url, idle_timeout).await?;
        let result = tokio::task::spawn_blocking(|| serde_json::from_reader(body)).await;
        result.map_err(|error| build_response_error(&url, error))?.map_err(|error| convert_json_error(&url, &error))
    }

    async fn open_stream(&self, url: &Url, idle_timeout: Duration) -> Result<impl Read + use<>, Error> {
        let result = tokio::time::timeout(idle_timeout, self.execute_request(url, None, RequestLimits::LIST)).await;
        let response = result.map_err(|_| Error::from_timeout(&get_origin(url)))??;
        Ok(http::into_blocking_reader(response, RequestLimits::LIST.max_response_bytes, idle_timeout))
    }

    /// A successful write has an empty response. A standby that has stopped redirecting returns 200 with text.
    pub async fn post_json(&self, url: Url, body: &Value) -> Result<(), Error> {
        let response = self.execute_request(&url, Some(body), RequestLimits::WRITE).await?;
        match read_body(&url, response, RequestLimits::WRITE).await?.trim_ascii() {
            [] => Ok(()),
            message => Err(build_response_error(&url, String::from_utf8_lossy(message))),
        }
    }

    /// Sends a POST if there is a `body`, or else a GET. Any status but 2xx is an error.
    async fn execute_request(&self, url: &Url, body: Option<&Value>, limits: RequestLimits) -> Result<Response, Error> {
        if let Some(verifier) = &self.verifier {
            verifier.resolve_server_name(url).await;
        }
        let mut remaining_retries = if body.is_none() { MAX_CONCURRENT_MODIFICATION_RETRIES } else { 0 };
        loop {
            let response = self.send_authenticated(url, body, limits).await?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let error_body = read_body(url, response, RequestLimits::READ).await?;
            if remaining_retries == 0 || !is_concurrent_modification(&error_body) {
                return Err(convert_error_response(url, status, &error_body));
            }
            remaining_retries -= 1;
        }
    }

    async fn send_authenticated(
        &self,
        url: &Url,
        body: Option<&Value>,
        limits: RequestLimits,
    ) -> Result<Response, Error> {
        let mut response = self.send_request(url, body, limits, Credential::SessionCookie).await?;
        if is_spnego_challenge(&response) {
            response = self.send_request(url, body, limits, Credential::NewSpnegoToken).await?;
            if let Some(cookie) = find_session_cookie(&response) {
                self.cookies.lock().expect("never poisoned").insert(get_origin(url), cookie);
            }
        }
        Ok(response)
    }

    async fn send_request(
        &self,
        url: &Url,
        body: Option<&Value>,
        limits: RequestLimits,
        credential: Credential,
    ) -> Result<Response, Error> {
        let send_once = async || {
            let request = self.build_request(url, body, credential).await?.timeout(limits.timeout);
            let request = if limits.keep_alive { request } else { request.header(CONNECTION, "close") };
            Ok::<_, Error>(request.send().await)
        };
        match send_once().await? {
            // After some responses, Jetty closes a keep-alive connection without notice. That is not an outage.
            Err(error) if body.is_none() && !error.is_connect() && !error.is_timeout() => send_once().await?,
            result => result,
        }
        .map_err(|error| convert_transport_error(url, &error))
    }

    async fn build_request(
        &self,
        url: &Url,
        body: Option<&Value>,
        credential: Credential,
    ) -> Result<RequestBuilder, Error> {
        let (header_name, secret) = match credential {
            Credential::SessionCookie => {
                (COOKIE, self.cookies.lock().expect("never poisoned").get(&get_origin(url)).cloned())
            }
            Credential::NewSpnegoToken => (AUTHORIZATION, Some(self.kerberos.create_spnego_header(url).await?)),
        };
        let client = if secret.is_some() { self.get_authenticated_client() } else { &self.anonymous_client };
        let request = match body {
            Some(body) => client.post(url.clone()).json(body),
            None => client.get(url.clone()),
        };
        // Simple authentication consists of `user.name` alone, and Kerberos ignores it.
        let request = request
            .query(&[("user.name", "yarn")])
            .header(ACCEPT, "application/json")
            .header("X-XSRF-HEADER", "emr-labeler");
        let Some(mut secret) = secret else { return Ok(request) };
        secret.set_sensitive(true);
        Ok(request.header(header_name, secret))
    }

    fn get_authenticated_client(&self) -> &Client {
        self.authenticated_client.get_or_init(|| {
            let tls_config = self.verifier.clone().map(tls::build_client_config);
            http::build_client_with(tls_config, |builder| {
                builder.connector_layer(AndThenLayer::new(peer::verify_connection))
            })
        })
    }
}

async fn read_body(url: &Url, response: Response, limits: RequestLimits) -> Result<Vec<u8>, Error> {
    let max_bytes = limits.max_response_bytes;
    let body = http::read_body(response, max_bytes).await.map_err(|error| convert_transport_error(url, &error))?;
    body.ok_or_else(|| build_response_error(url, http::format_size_error(max_bytes)))
}

/// Hadoop reads an application's metrics without a lock, and fails if the scheduler changes them concurrently.
fn is_concurrent_modification(error_body: &[u8]) -> bool {
    String::from_utf8_lossy(error_body).contains("java.util.ConcurrentModificationException")
}

fn is_spnego_challenge(response: &Response) -> bool {
    let mut challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
    response.status() == StatusCode::UNAUTHORIZED
        && challenges.any(|challenge| challenge.as_bytes().starts_with(b"Negotiate"))
}

fn find_session_cookie(response: &Response) -> Option<HeaderValue> {
    let cookies = response.headers().get_all(SET_COOKIE).into_iter();
    let mut pairs = cookies.filter_map(|cookie| cookie.to_str().ok()?.split(';').next());
    pairs.rfind(|pair| pair.starts_with("hadoop.auth="))?.parse().ok()
}

/// Keeps only the message of a `RemoteException`. Other bodies are HTML pages, and may echo the request.
fn convert_error_response(url: &Url, status: StatusCode, body: &[u8]) -> Error {
    let response: Value = serde_json::from_slice(body).unwrap_or_default();
    let exception = response.get("RemoteException").unwrap_or(&response);
    let message = exception.get("exception").and(exception["message"].as_str());
    if let Some(error) = message.and_then(Error::from_exception_message) {
        return error;
    }
    match (status, message.map(text::format_excerpt)) {
        _ if status.is_redirection() => Error::NotActive { server: get_origin(url), state: "a standby".to_owned() },
        (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Some(message)) => Error::AccessDenied(message),
        (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, None) => {
            Error::Authentication(format!("{} returned {status}", get_origin(url)))
        }
        (StatusCode::NOT_FOUND, message) => Error::NotFound(message.unwrap_or_else(|| url.path().to_owned())),
        (_, message) => build_response_error(url, format!("{status} {}", message.unwrap_or_default())),
    }
}

fn convert_json_error(url: &Url, error: &serde_json::Error) -> Error {
    match error.io_error_kind() {
        Some(io::ErrorKind::TimedOut) => Error::from_timeout(&get_origin(url)),
        _ => build_response_error(url, format!("{}: {error}", url.path())),
    }
}

fn convert_transport_error(url: &Url, error: &reqwest::Error) -> Error {
    let (origin, cause) = (get_origin(url), http::find_root_cause(error));
    if cause.is::<UntrustedPeerError>() {
        Error::Authentication(cause.to_string())
    } else if cause.is::<rustls::Error>() {
        Error::Tls(format!("{origin}: {cause}"))
    } else if error.is_timeout() {
        Error::from_timeout(&origin)
    } else {
        let kind = cause.downcast_ref().map_or(io::ErrorKind::Other, io::Error::kind);
        Error::from_io(&origin, &io::Error::new(kind, cause.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use testbed::{HttpResponse, MockServer};

    use super::*;

    #[tokio::test]
    async fn an_endless_list_fails_at_the_size_limit() {
        let server = MockServer::start("127.0.0.1:0", |_| HttpResponse::Endless);
        let transport = HttpTransport::new(None, false).unwrap();
        let mut body =
            transport.open_stream(&server.get_url().parse().unwrap(), Duration::from_secs(60)).await.unwrap();
        let result = tokio::task::spawn_blocking(move || io::copy(&mut body, &mut io::sink())).await.unwrap();
        assert_eq!(result.unwrap_err().to_string(), http::format_size_error(256 * MIB));
    }
}
