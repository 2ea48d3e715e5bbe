//! Packaged charts, served on loopback as a Helm repository and as an OCI registry.

use std::collections::HashMap;
use std::fs;

use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::http::{Server, response};
use crate::lab::Lab;
use crate::output_of;

pub struct Charts<'a> {
    lab: &'a Lab,
    folder: TempDir,
    server: Server,
}

impl<'a> Charts<'a> {
    pub fn new(lab: &'a Lab) -> Self {
        let folder = TempDir::new_in(lab.folder()).unwrap();
        Self { lab, server: Server::of_folder(folder.path()), folder }
    }

    /// Ports are reused and Argo CD caches by URL, so the path tells repositories apart.
    pub fn url(&self) -> String {
        format!(
            "{}/{}",
            self.server.url(),
            self.folder.path().file_name().unwrap().to_str().unwrap().trim_start_matches('.').to_lowercase()
        )
    }

    /// Packages the files, with a `Chart.yaml` unless they have one. Returns the archive.
    pub fn publish(&self, name: &str, version: &str, files: &[(&str, &str)]) -> std::path::PathBuf {
        let source = TempDir::new_in(self.lab.folder()).unwrap();
        let metadata = json!({"apiVersion": "v2", "name": name, "version": version}).to_string();
        for (file, text) in [("Chart.yaml", metadata.as_str())].iter().chain(files) {
            let path = source.path().join(name).join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let helm =
            |arguments: &[&str]| output_of(self.lab.command("helm").current_dir(self.folder.path()).args(arguments));
        helm(&["package", source.path().join(name).to_str().unwrap()]);
        helm(&["repo", "index", ".", "--url", &self.url()]);
        self.folder.path().join(format!("{name}-{version}.tgz"))
    }

    /// Serves the versions of one published chart over TLS, with the lab's certificate.
    pub fn registry(&self, name: &str, versions: &[&str]) -> Server {
        const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
        let digest = |bytes: &[u8]| format!("sha256:{}", hex::encode(Sha256::digest(bytes)));
        let mut content =
            HashMap::from([("list".to_owned(), json!({"name": name, "tags": versions}).to_string().into_bytes())]);
        for version in versions {
            let mut store = |media_type: &str, bytes: Vec<u8>| {
                let descriptor = json!({"mediaType": format!("application/vnd.cncf.helm.{media_type}"), "digest": digest(&bytes), "size": bytes.len()});
                content.insert(digest(&bytes), bytes);
                descriptor
            };
            let config = store(
                "config.v1+json",
                json!({"apiVersion": "v2", "name": name, "version": version}).to_string().into_bytes(),
            );
            let layer = store(
                "chart.content.v1.tar+gzip",
                fs::read(self.folder.path().join(format!("{name}-{version}.tgz"))).unwrap(),
            );
            let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]})
                .to_string()
                .into_bytes();
            content.extend([(digest(&manifest), manifest.clone()), ((*version).to_owned(), manifest)]);
        }
        Server::start_tls(self.lab.certificate(), move |request| {
            let path = request.uri().path();
            let Some(bytes) = content.get(path.rsplit('/').next()?) else {
                return Some(response(if path == "/v2/" { 200 } else { 404 }, Vec::new()));
            };
            let media_type = if path.contains("/manifests/") { MANIFEST } else { "application/json" };
            http::Response::builder()
                .header("content-type", media_type)
                .header("docker-content-digest", digest(bytes))
                .body(bytes.clone())
                .ok()
        })
    }
}
