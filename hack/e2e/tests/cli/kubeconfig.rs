//! We reach a real API server with whatever kubeconfig and proxy variables the real kubectl does.

use std::{fs, net::SocketAddr, os::unix::fs::PermissionsExt};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use testbed::Cluster;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

/// Only the proxy knows this name, so no call gets through without it.
const BEHIND_PROXY: &str = "https://kubernetes.invalid:6443";

/// An HTTP and SOCKS5 proxy for the user `me` with the password `p@ss`. It sends every connection to `target`.
async fn proxy(listen: SocketAddr, target: SocketAddr) -> Result<()> {
    let listener = TcpListener::bind(listen).await?;
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                if client.read_u8().await? == 5 { socks(&mut client).await } else { tunnel(&mut client).await }?;
                anyhow::Ok(copy_bidirectional(&mut client, &mut TcpStream::connect(target).await?).await?)
            });
        }
    });
    Ok(())
}

async fn tunnel(client: &mut TcpStream) -> Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    ensure!(head.contains(&BASE64_STANDARD.encode("me:p@ss")), "no login");
    Ok(client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?)
}

async fn socks(client: &mut TcpStream) -> Result<()> {
    async fn counted(client: &mut TcpStream) -> Result<Vec<u8>> {
        let mut bytes = vec![0; client.read_u8().await?.into()];
        client.read_exact(&mut bytes).await?;
        Ok(bytes)
    }
    let _methods = counted(client).await?;
    client.write_all(&[5, 2]).await?;
    let _version = client.read_u8().await?;
    ensure!(counted(client).await? == b"me" && counted(client).await? == b"p@ss", "no login");
    client.write_all(&[1, 0]).await?;
    let _request = (client.read_u32().await?, counted(client).await?, client.read_u16().await?);
    Ok(client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?)
}

fn with(base: &Value, changes: &Value) -> Value {
    let fields = [base, changes].into_iter().filter_map(Value::as_object).flatten();
    fields.map(|(key, value)| (key.clone(), value.clone())).collect()
}

#[tokio::test]
async fn a_cluster_is_reached_wherever_kubectl_reaches_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    let admin: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig())?)?;
    let (server, user) = (&admin["clusters"][0]["cluster"], &admin["users"][0]["user"]);
    let address: SocketAddr = server["server"].as_str().unwrap_or_default().trim_start_matches("https://").parse()?;
    let listen = cluster.network.free_address()?;
    proxy(listen, address).await?;

    let write = |name: &str, text: &str| fs::write(cluster.folder().join(name), text);
    let status = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": user});
    write("login", &format!("#!/bin/sh\necho '{status}'\n"))?;
    fs::set_permissions(cluster.folder().join("login"), fs::Permissions::from_mode(0o755))?;
    write("token", &format!("{}\n", user["token"].as_str().unwrap_or_default()))?;
    write("blank", "apiVersion: v1\nkind: Config\nclusters: null\ncurrent-context: \"\"\n")?;
    let authority = BASE64_STANDARD.encode(cluster.authority.pem());
    let wrapped = format!("{}\n{}\n", &authority[..64], &authority[64..]);
    let exec = json!({"apiVersion": status["apiVersion"], "command": "./login", "interactiveMode": "Never", "provideClusterInfo": true});
    let far = json!({"server": BEHIND_PROXY, "tls-server-name": address.ip()});
    let through = |scheme: &str| with(&far, &json!({"proxy-url": format!("{scheme}://me:p%40ss@{listen}")}));
    let (same, dead) = (json!({}), "HTTPS_PROXY=http://127.0.0.1:1");

    for (variables, server_changes, user_changes) in [
        (format!("{dead} NO_PROXY=127.0.0.1,"), same.clone(), same.clone()),
        (format!("HTTPS_PROXY=me:p%40ss@{listen} NO_PROXY='.example.com, 10.0.0.0/33,'"), far.clone(), same.clone()),
        (format!("{dead} NO_PROXY='*'"), through("http"), same.clone()),
        (String::new(), through("socks5"), same.clone()),
        ("KUBECONFIG=absent:blank::case".to_owned(), json!({"certificate-authority": "ca.crt"}), same.clone()),
        (
            String::new(),
            json!({"certificate-authority": "", "certificate-authority-data": wrapped, "tls-server-name": "", "proxy-url": ""}),
            json!({"token": "stale", "tokenFile": "token", "client-key-data": "", "username": "", "password": "", "as": ""}),
        ),
        (String::new(), same.clone(), json!({"token": "", "exec": exec})),
    ] {
        let mut config = admin.clone();
        config["clusters"][0]["cluster"] = with(server, &server_changes);
        config["users"][0]["user"] = with(user, &user_changes);
        write("case", &config.to_string())?;
        for command in ["kubectl get services", "hypervisor-webhook check --cluster"] {
            let output =
                cluster.shell.sh(&format!("unset no_proxy NO_PROXY; KUBECONFIG=case {variables} {command}")).await?;
            assert_eq!(output.code, Some(0), "{variables} {command} with {server_changes}: {output}");
        }
    }

    let mut config = admin.clone();
    config["clusters"][0]["cluster"] = with(server, &far);
    write("case", &config.to_string())?;
    let command = "NO_PROXY=, HTTPS_PROXY=me:hunter2@127.0.0.1:1 hypervisor-webhook check --cluster --kubeconfig case";
    let said = cluster.shell.sh(command).await?.failure()?;
    assert!(said.contains("the proxy 127.0.0.1:1 of HTTPS_PROXY") && !said.contains("hunter2"), "{said}");
    Ok(())
}
