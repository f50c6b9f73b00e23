//! A server named by its URL: logging in, TLS, and what is said when either fails.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use dyetrace_harness::{Certificates, Home, Outcome, free_port};
use dyetrace_store::{Reader, StoreConfig};
use dyetrace_trace::sender::cryptography;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::sample::{self, whole};

/// Serves TLS in front of a port, and gives its own.
fn tls_front(behind: u16, certificate: &Path, key: &Path) -> u16 {
    let (chain, key) = (vec![CertificateDer::from_pem_file(certificate).unwrap()], PrivateKeyDer::from_pem_file(key));
    let config = ServerConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions().unwrap();
    let config = config.with_no_client_auth().with_single_cert(chain, key.unwrap()).unwrap();
    let (acceptor, listener) = (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    listener.set_nonblocking(true).unwrap();
    let serve = async move {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                let mut server = tokio::net::TcpStream::connect(("127.0.0.1", behind)).await?;
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut server).await
            });
        }
    };
    std::thread::spawn(|| sample::block_on(serve));
    port
}

#[test]
fn a_server_is_used_over_tls_with_a_password_and_a_database_of_any_name() {
    let (server, client) = (Home::shared(), Home::private());
    let (port, password) = server.store_login();
    let Certificates { authority: trusted, certificate, key } = Certificates::new(client.path());
    let url = format!("https://127.0.0.1:{}/team%27s%20traces", tls_front(port, &certificate, &key));
    let config = StoreConfig {
        url: Some(url.clone()),
        user: Some("writer".into()),
        password: Some(password.clone()),
        ca_file: Some(trusted.clone()),
        ..client.store_config()
    };
    sample::write(config.clone(), [whole("over tls", 200)]);
    sample::assert_whole(&Reader::open(config).unwrap(), "over tls", 200);
    assert!(server.reader().run(Some("over tls")).is_err(), "it is in the wrong database");

    client.write("config.toml", format!("[clickhouse]\nurl = '{url}'\nuser = 'writer'\npassword = '{password}'"));
    let count = |ca: &Path| {
        let mut command = client.command(["sql", "--json", "SELECT count() AS n FROM orders"]);
        Outcome::of(command.env("DYETRACE_CLICKHOUSE_TLS_CA", ca))
    };
    assert_eq!(count(&trusted).success().json()["rows"][0]["n"], 200);
    let elsewhere = tempfile::tempdir().unwrap();
    count(&Certificates::new(elsewhere.path()).authority).exits(4).complains("certificate");
    count(&key).exits(2).complains("server.key");
    assert_eq!(client.store_pid(), None);
}

#[test]
fn a_failure_names_the_server_and_never_the_password() {
    let home = Home::shared();
    let (port, closed) = (home.store_login().0, free_port());
    for (url, code, complaint) in [
        (format!("http://writer:hunter2@127.0.0.1:{port}"), 4, "refused the user or password".into()),
        (format!("127.0.0.1:{closed}/?password=hunter2"), 4, format!("http://127.0.0.1:{closed}: Connection refused")),
        (format!("tcp://writer:hunter2@127.0.0.1:{port}"), 2, "HTTP or HTTPS".into()),
        ("http://writer:hunter2@".into(), 2, "must have a host".into()),
    ] {
        let mut command = home.command(["runs", "--clickhouse", &url]);
        let refused = Outcome::of(command.env("DYETRACE_LOG", "trace")).exits(code).complains(&complaint);
        assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
    }
}
