//! A mock instance metadata service that requires IMDSv2, and fails on demand.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use crate::{HttpRequest, HttpResponse, MockServer};

#[derive(Clone, Copy, Debug)]
pub enum MetadataFault {
    Status(u16),
    /// A 200 that holds an error page.
    Html,
    Hang,
    Endless,
    /// The next token that is presented is rejected, and a new one is needed.
    TokenExpires,
}

#[derive(Default)]
struct InstanceState {
    values: HashMap<String, String>,
    fault: Option<MetadataFault>,
    token: u32,
}

pub struct MockMetadataService {
    pub server: MockServer,
    instance: Arc<Mutex<InstanceState>>,
}

impl MockMetadataService {
    pub fn start(address: &str, market: &str) -> Self {
        let instance = Arc::<Mutex<InstanceState>>::default();
        let shared = instance.clone();
        let server =
            MockServer::start(&format!("{address}:0"), move |request| shared.lock().unwrap().handle_request(request));
        let metadata = Self { server, instance };
        metadata.set_value("instance-life-cycle", market);
        metadata.set_value("local-ipv4", address);
        metadata.set_value("instance-id", "i-0123456789abcdef0");
        metadata.set_value("instance-type", "m5.xlarge");
        metadata.set_value("placement/availability-zone", "us-east-1a");
        metadata.set_value("placement/region", "us-east-1");
        metadata
    }

    pub fn set_value(&self, path: &str, value: &str) {
        self.instance.lock().unwrap().values.insert(path.to_owned(), value.to_owned());
    }

    pub fn remove_value(&self, path: &str) {
        self.instance.lock().unwrap().values.remove(path);
    }

    pub fn inject_fault(&self, fault: MetadataFault) {
        self.instance.lock().unwrap().fault = Some(fault);
    }

    pub fn clear_fault(&self) {
        self.instance.lock().unwrap().fault = None;
    }
}

impl InstanceState {
    fn handle_request(&mut self, request: &HttpRequest) -> HttpResponse {
        let format_error_page = || "<html><body>error</body></html>".to_owned();
        let token = format!("secret-token-{}", self.token);
        match self.fault {
            Some(MetadataFault::Status(status)) => HttpResponse::Status(status, format_error_page()),
            Some(MetadataFault::Html) => HttpResponse::ok(format_error_page()),
            Some(MetadataFault::Hang) => HttpResponse::Hang,
            Some(MetadataFault::Endless) => HttpResponse::Endless,
            _ if request.method == "PUT" => {
                HttpResponse::WithHeader(200, "x-aws-ec2-metadata-token-ttl-seconds: 21600".to_owned(), token)
            }
            Some(MetadataFault::TokenExpires) => {
                (self.token, self.fault) = (self.token + 1, None);
                HttpResponse::Status(401, format_error_page())
            }
            None if request.headers.get("x-aws-ec2-metadata-token") != Some(&token) => {
                HttpResponse::Status(401, format_error_page())
            }
            None => {
                match request.get_path().strip_prefix("/latest/meta-data/").and_then(|path| self.values.get(path)) {
                    Some(value) => HttpResponse::ok(value),
                    None => HttpResponse::Status(404, format_error_page()),
                }
            }
        }
    }
}
