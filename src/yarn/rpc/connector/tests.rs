//! Loopback servers that stall, flood or send malformed data, during the SASL handshake and after it.

use std::time::Instant;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use super::*;
use crate::yarn::rpc::{connection::CallLimits, messages::LabelsMessage};

const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum AuthMethod {
    Simple,
    Sasl,
}

fn encode_frame(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

/// The header of a successful response, followed by `body`.
fn encode_response(call_id: u8, body: &[u8]) -> Vec<u8> {
    encode_frame(&[&[4, 0x08, call_id, 0x10, 0], body].concat())
}

fn build_security(auth: AuthMethod) -> RpcSecurity {
    let AuthMethod::Sasl = auth else { return RpcSecurity::new(None) };
    let settings = HashMap::from([("hadoop.security.authentication".to_owned(), "kerberos".to_owned())]);
    RpcSecurity {
        settings: Configuration::new(Some("/dev/null".to_owned()), Some(settings)).unwrap(),
        kerberos: Some((
            KerberosAuthenticator::new(Vec::new()),
            KerberosServerPrincipal::Configured("yarn/rm".to_owned()),
        )),
    }
}

/// Makes one call to a server that sends `prefix`, then repeats `filler` indefinitely, and never disconnects.
async fn call_mock_server(auth: AuthMethod, prefix: &[u8], filler: &[u8]) -> Result<LabelsMessage, Error> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = Endpoint { host: "127.0.0.1".to_owned(), port: listener.local_addr().unwrap().port() };
    let (prefix, filler) = (prefix.to_vec(), filler.to_vec());
    let server = tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut request = vec![stream.read_u8().await.unwrap()];
        while matches!(auth, AuthMethod::Simple) && !request.ends_with(b"getLabels") {
            request.push(stream.read_u8().await.unwrap());
        }
        stream.write_all(&prefix).await.unwrap();
        while !filler.is_empty() && stream.write_all(&filler).await.is_ok() {}
        std::future::pending::<()>().await;
    });
    let (connector, started_at) =
        (Connector::new(endpoint, "Protocol", Arc::new(build_security(auth))), Instant::now());
    let result = async {
        connector
            .connect(TIMEOUT)
            .await?
            .call("getLabels", &(), CallLimits { timeout: TIMEOUT, max_response_bytes: MIB })
            .await
    }
    .await;
    assert!(started_at.elapsed() < KDC_TIMEOUT / 2);
    server.abort();
    result
}

async fn get_error_message(auth: AuthMethod, prefix: &[u8], filler: &[u8]) -> String {
    call_mock_server(auth, prefix, filler).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_response_larger_than_the_relay_buffer_is_received_in_full() {
    let mut body = Vec::new();
    prost::encode_length_delimiter(200_000, &mut body).unwrap();
    body.extend(b"\x12\x03\x0a\x01A".repeat(40_000));
    assert_eq!(
        call_mock_server(AuthMethod::Simple, &encode_response(0, &body), b"").await.unwrap().labels.len(),
        40_000
    );
}

#[tokio::test]
async fn an_oversized_frame_is_rejected_before_its_body_arrives() {
    for auth in [AuthMethod::Simple, AuthMethod::Sasl] {
        for prefix in [&i32::MAX.to_be_bytes()[..], &[0xff; 4], b"HTTP/1.1 400 Bad Request"] {
            let message = get_error_message(auth, prefix, b"").await;
            assert!(message.contains(&http::format_size_error(MIB)), "{message}");
        }
    }
}

#[tokio::test]
async fn endless_unsolicited_responses_are_rejected() {
    let message = get_error_message(AuthMethod::Simple, b"", &encode_response(99, &[0; 8192])).await;
    assert!(message.contains(&http::format_size_error(MIB)), "{message}");
}

#[tokio::test]
async fn a_malformed_response_is_reported_with_its_cause() {
    let sasl_challenge = encode_response(0, &[2, 0x10, 3]);
    for (auth, prefix, expected) in [
        (AuthMethod::Simple, encode_frame(&[0xff; 16]), "not valid Hadoop RPC"),
        (AuthMethod::Simple, encode_frame(b""), "not valid Hadoop RPC"),
        (AuthMethod::Simple, encode_response(0, &[9, 1]), "truncated"),
        (AuthMethod::Simple, encode_response(0, &[1, 0]), "invalid response"),
        (AuthMethod::Sasl, encode_frame(&[0xff; 16]), "invalid response"),
        (AuthMethod::Sasl, encode_frame(b""), "invalid SASL message length"),
        (AuthMethod::Sasl, sasl_challenge, "authentication failed"),
    ] {
        let message = get_error_message(auth, &prefix, b"").await;
        assert!(message.contains(expected), "{message}");
    }
}

#[tokio::test]
async fn a_stall_within_a_frame_is_a_server_timeout_not_a_kdc_timeout() {
    let half_frame = &encode_frame(&[0; 100])[..50];
    let (simple, sasl) = tokio::join!(
        get_error_message(AuthMethod::Simple, half_frame, b""),
        get_error_message(AuthMethod::Sasl, half_frame, b"")
    );
    for message in [simple, sasl] {
        assert!(message.starts_with("cannot reach") && message.ends_with(http::TIMEOUT_MESSAGE), "{message}");
    }
}
