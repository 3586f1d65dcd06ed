//! A certificate that somebody else renews, such as cert-manager.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;

use super::{KeyPair, Served};

/// The kubelet updates a Secret's files by swapping a link above them, which a watch on the files would miss.
const POLL: Duration = Duration::from_secs(2);

/// Serves the pair in these files, and each good pair that replaces it.
pub(super) async fn follow(certificate: PathBuf, key: PathBuf, served: Arc<Served>) -> anyhow::Result<()> {
    served.set(&read(&certificate, &key).await?);
    tokio::spawn(async move {
        let mut reported = None;
        loop {
            tokio::time::sleep(POLL).await;
            let failure = read(&certificate, &key).await.map(|pair| served.set(&pair)).err().map(|e| format!("{e:#}"));
            if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                tracing::warn!(error, "keeping the last good certificate");
            }
            reported = failure;
        }
    });
    Ok(())
}

async fn read(certificate: &Path, key: &Path) -> anyhow::Result<KeyPair> {
    let contents = async |flag: &str, path: &Path| {
        tokio::fs::read(path).await.with_context(|| format!("cannot read {flag} {}", path.display()))
    };
    KeyPair::from_pem(&contents("--tls-cert-file", certificate).await?, &contents("--tls-key-file", key).await?)
        .with_context(|| format!("cannot serve {} with the key {}", certificate.display(), key.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::certificates::identity::Identity;

    fn identity(lifetime: u64) -> Identity {
        Identity::issue(&["localhost".to_owned()].into(), 0, Duration::from_secs(lifetime)).unwrap()
    }

    #[tokio::test]
    async fn a_half_written_pair_is_passed_over_and_a_whole_one_is_served() {
        let folder = tempfile::tempdir().unwrap();
        let (certificate, key) = (folder.path().join("tls.crt"), folder.path().join("tls.key"));
        let (old, new) = (identity(100), identity(200));
        std::fs::write(&certificate, &old.certificate).unwrap();
        std::fs::write(&key, &old.key).unwrap();
        let served = Arc::new(Served::default());
        follow(certificate.clone(), key.clone(), served.clone()).await.unwrap();

        std::fs::write(&certificate, &new.certificate).unwrap();
        tokio::time::sleep(POLL + POLL / 4).await;
        assert_eq!(served.expiry.get(), 100);

        std::fs::write(&key, &new.key).unwrap();
        let renewed = async {
            while served.expiry.get() != 200 {
                tokio::time::sleep(POLL / 20).await;
            }
        };
        tokio::time::timeout(POLL * 30, renewed).await.unwrap();
        assert_eq!(served.key.load_full().unwrap().cert, new.pair.key.cert);
    }

    #[test]
    fn pem_is_read_as_editors_save_it() {
        let good = identity(100);
        let forms: [fn(&str) -> String; 4] = [
            |pem| pem.replace('\n', "\r\n"),
            |pem| pem.trim_end().to_owned(),
            |pem| format!("subject=CN = webhook\n\n{pem}\n\n"),
            |pem| format!("\u{feff}{pem}"),
        ];
        for form in forms {
            let pair = KeyPair::from_pem(form(&good.certificate).as_bytes(), form(&good.key).as_bytes()).unwrap();
            assert_eq!(pair.not_after, 100);
        }
    }

    #[test]
    fn a_bad_pair_is_explained_without_quoting_the_key() {
        let (one, other) = (identity(100), identity(100));
        let cut = &one.key[..one.key.len() / 2];
        for (certificate, key, expected) in [
            ("", one.key.as_str(), "the certificate is not PEM"),
            (&one.key, &one.certificate, "the certificate is not PEM"),
            (&one.certificate, cut, "the key is not an unencrypted PEM private key"),
            (&one.certificate, &other.key, "the key does not belong to the first certificate"),
        ] {
            let error = format!("{:#}", KeyPair::from_pem(certificate.as_bytes(), key.as_bytes()).unwrap_err());
            assert!(error.starts_with(expected), "{error}");
            assert!(key.lines().all(|line| line.len() < 20 || !error.contains(line)), "{error}");
        }
    }
}
