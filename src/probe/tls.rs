//! Plain explanations of TLS handshake failures.

use std::error::Error;

use rustls::CertificateError;

/// The fault code and message. None if the error is not from TLS.
pub(super) fn describe_failure(error: &(dyn Error + 'static)) -> Option<(&'static str, String)> {
    // `io::Error::source` skips the wrapped error, so use `get_ref`.
    fn inner<'a>(error: &&'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
        match error.downcast_ref::<std::io::Error>() {
            Some(error) => Some(error.get_ref()?),
            None => (*error).source(),
        }
    }
    Some(
        match std::iter::successors(Some(error), inner).find_map(|error| error.downcast_ref())? {
            rustls::Error::InvalidCertificate(fault) => describe_certificate_error(fault),
            rustls::Error::InvalidMessage(_) => {
                ("", "it does not speak TLS; its address may start with http://".to_owned())
            }
            other => ("", format!("the TLS handshake failed: {other}")),
        },
    )
}

fn describe_certificate_error(fault: &CertificateError) -> (&'static str, String) {
    use CertificateError::*;
    let words = match fault {
        UnknownIssuer => {
            return (
                "tls_issuer",
                "its certificate is from an authority that this machine does not trust".to_owned(),
            );
        }
        Expired | ExpiredContext { .. } => "has expired",
        NotValidYet | NotValidYetContext { .. } => {
            "is not valid yet, or this machine's clock is behind"
        }
        NotValidForName | NotValidForNameContext { .. } => {
            "is for another name: its subjectAltName lacks this host"
        }
        Revoked => "has been revoked",
        BadSignature => "has a signature that does not fit its authority",
        InvalidPurpose | InvalidPurposeContext { .. } => "is not meant for a server",
        // rustls has no variants for these errors.
        Other(other) if other.to_string().contains("CaUsedAsEndEntity") => {
            "is that of an authority (CA:TRUE), as `openssl req -x509` makes by default. A server needs one with CA:FALSE"
        }
        Other(other) if other.to_string().contains("UnsupportedCertVersion") => {
            "is not of X.509 version 3"
        }
        Other(other) => {
            return ("tls_certificate", format!("its certificate breaks a rule of X.509: {other}"));
        }
        other => return ("tls_certificate", format!("its certificate is refused: {other}")),
    };
    ("tls_certificate", format!("its certificate {words}"))
}
