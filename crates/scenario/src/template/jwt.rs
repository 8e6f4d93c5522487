//! `jwt(claims, key)`: a signed JSON Web Token (RFC 7519).

use std::cell::RefCell;

use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac::{HMAC_SHA256, HMAC_SHA384, HMAC_SHA512};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, RsaKeyPair};
use data_encoding::BASE64URL_NOPAD;
use indexmap::IndexMap;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, Value};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::arguments::refuse;
use super::expression::holds_undefined;
use super::{digests, identifiers, json_text, text_of};

enum PrivateKey {
    Rsa(RsaKeyPair),
    P256(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl PrivateKey {
    fn parse(pem: &str) -> Option<Self> {
        // An environment variable often has `\n` written out in place of its line breaks.
        let der = PrivateKeyDer::from_pem_slice(pem.replace("\\n", "\n").as_bytes()).ok()?;
        let (der, p256) = (der.secret_der(), &signature::ECDSA_P256_SHA256_FIXED_SIGNING);
        (RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).map(Self::Rsa))
            .or_else(|_| EcdsaKeyPair::from_private_key_der(p256, der).map(Self::P256))
            .or_else(|_| Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).map(Self::Ed25519))
            .ok()
    }

    /// None if the algorithm is for another kind of key.
    fn sign(&self, algorithm: &str, message: &[u8]) -> Option<Result<Vec<u8>, Unspecified>> {
        let random = SystemRandom::new();
        Some(match (self, algorithm) {
            (Self::Rsa(key), "RS256") => {
                let mut signed = vec![0; key.public_modulus_len()];
                let padding = &signature::RSA_PKCS1_SHA256;
                key.sign(padding, &random, message, &mut signed).map(|()| signed)
            }
            (Self::P256(key), "ES256") => key.sign(&random, message).map(|it| it.as_ref().into()),
            (Self::Ed25519(key), "EdDSA") => key.try_sign(message).map(|it| it.as_ref().into()),
            _ => return None,
        })
    }
}

fn sign_privately(algorithm: &str, pem: &str, message: &[u8]) -> Result<Vec<u8>, Error> {
    // The last key is cached, because parsing an RSA key costs more than signing with it.
    thread_local!(static LAST: RefCell<(String, Option<PrivateKey>)> = RefCell::default());
    LAST.with_borrow_mut(|(known, key)| {
        if known != pem {
            (*known, *key) = (pem.to_owned(), PrivateKey::parse(pem));
        }
        let unfit = || refuse(format!("the key is not a private key for {algorithm}, in PEM"));
        key.as_ref().and_then(|key| key.sign(algorithm, message)).ok_or_else(unfit)?.map_err(refuse)
    })
}

fn fields(value: &Value, what: &str) -> Result<IndexMap<String, Value>, Error> {
    let field = |key: Value| Ok((text_of(&key).into_owned(), value.get_item(&key)?));
    match value.kind() {
        _ if holds_undefined(value) => Err(refuse(format!("a value in {what} is undefined"))),
        ValueKind::Map => value.try_iter()?.map(field).collect(),
        _ => Err(refuse(format!("{what} must be a mapping, such as {{'sub': user.id}}"))),
    }
}

pub(crate) fn jwt(claims: &Value, key: &Value, options: Kwargs) -> Result<String, Error> {
    let algorithm = options.get::<Option<&str>>("alg")?.unwrap_or("HS256");
    let usual = [("alg", algorithm), ("typ", "JWT")];
    let mut header = IndexMap::from(usual.map(|(name, value)| (name.to_owned(), value.into())));
    let mut claims = fields(claims, "the claims")?;
    if let Some(more) = options.get::<Option<&Value>>("header")? {
        header.extend(fields(more, "`header`")?);
    }
    if let Some(lifetime) = options.get::<Option<&Value>>("expires")? {
        let (now, lifetime_s) =
            (identifiers::now(None)?, identifiers::offset_us(lifetime)? / 1_000_000);
        claims.entry("iat".into()).or_insert(now.into());
        claims.insert("exp".into(), now.saturating_add_signed(lifetime_s).into());
    }
    options.assert_all_used()?;

    let encode = |part: IndexMap<String, Value>| {
        let json = json_text(&Value::from_pairs(part)).map_err(refuse);
        json.map(|json| BASE64URL_NOPAD.encode(json.as_bytes()))
    };
    let message = format!("{}.{}", encode(header)?, encode(claims)?);
    let shared = |hash| digests::sign(hash, key, message.as_bytes()).map(|it| it.as_ref().into());
    let signed = match algorithm {
        "HS256" => shared(HMAC_SHA256),
        "HS384" => shared(HMAC_SHA384),
        "HS512" => shared(HMAC_SHA512),
        "RS256" | "ES256" | "EdDSA" => {
            sign_privately(algorithm, key.as_str().unwrap_or_default(), message.as_bytes())
        }
        _ => Err(refuse("`alg` is HS256, HS384, HS512, RS256, ES256 or EdDSA")),
    };
    Ok(format!("{message}.{}", BASE64URL_NOPAD.encode(&signed?)))
}
