//! Whether an OpenPGP key may sign, as gpgv judges it. `pgp` checks only the mathematics.

use std::cmp::Reverse;

use jiff::Timestamp;
use pgp::composed::{SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{KeyFlags, Signature, SignatureType, SubpacketData};
use pgp::types::{ExpirationDuration, KeyDetails, KeyVersion, Tag};

/// A primary key, or one of its subkeys.
#[derive(Clone, Copy)]
pub struct Signer<'a> {
    primary: &'a SignedPublicKey,
    subkey: Option<&'a SignedPublicSubKey>,
}

impl<'a> Signer<'a> {
    /// The first of the keys that a signature names as its issuer.
    pub fn of(signature: &Signature, keys: &'a [SignedPublicKey]) -> Option<Self> {
        let is_issuer = |key: &dyn KeyDetails| {
            signature.issuer_fingerprint().contains(&&key.fingerprint())
                || signature.issuer_key_id().contains(&&key.legacy_key_id())
        };
        keys.iter().find_map(|primary| {
            let subkey = primary.public_subkeys.iter().find(|subkey| is_issuer(*subkey));
            (subkey.is_some() || is_issuer(primary)).then_some(Self { primary, subkey })
        })
    }

    pub fn name(&self) -> String {
        match self.subkey {
            Some(subkey) => format!("the subkey {:X} of {:X}", subkey.fingerprint(), self.primary.fingerprint()),
            None => format!("the key {:X}", self.primary.fingerprint()),
        }
    }

    pub fn verify(&self, signature: &Signature, text: &str) -> pgp::errors::Result<()> {
        match self.subkey {
            Some(subkey) => signature.verify(subkey, text.as_bytes()),
            None => signature.verify(self.primary, text.as_bytes()),
        }
    }

    /// Says why it may not sign, if it may not. Any of the `trusted` keys can revoke it.
    pub fn check(&self, trusted: &[SignedPublicKey], now: Timestamp) -> Result<(), String> {
        let primary = &self.primary.primary_key;
        if primary.version() != KeyVersion::V4 {
            return Err("the key is not of OpenPGP's version 4".into());
        }
        for revocation in &self.primary.details.revocation_signatures {
            if trusted.iter().any(|revoker| revocation.verify_key_third_party(primary, &revoker.primary_key).is_ok()) {
                return Err("the key is revoked".into());
            }
        }
        let mut bindings = self.self_signatures(now);
        if bindings.is_empty() {
            return Err("the key has no valid self-signature".into());
        }
        if let Some(end) = key_expiry(primary, &bindings, now) {
            return Err(format!("the key expired at {end}"));
        }
        if let Some(subkey) = self.subkey {
            bindings = vec![self.binding(subkey, now)?];
        }
        match bindings.into_iter().find_map(key_flags) {
            Some(flags) if !flags.sign() => Err("the key is not meant for signing".into()),
            _ => Ok(()),
        }
    }

    /// What the primary key says of itself, the weightiest first: its direct signature, then each user ID's.
    fn self_signatures(&self, now: Timestamp) -> Vec<&'a Signature> {
        let SignedPublicKey { primary_key: key, details, .. } = self.primary;
        let mut signatures = Vec::new();
        for user in &details.users {
            signatures
                .extend(newest(&user.signatures, |own| own.verify_certification(key, Tag::UserId, &user.id).is_ok()));
        }
        signatures.sort_by_key(|own| Reverse(own.created()));
        signatures.splice(..0, newest(&details.direct_signatures, |own| own.verify_key(key).is_ok()));
        signatures.retain(|own| own.typ() != Some(SignatureType::CertRevocation) && expiry(own, now).is_none());
        signatures
    }

    /// The signature by which the primary key vouches for a subkey.
    fn binding(&self, subkey: &'a SignedPublicSubKey, now: Timestamp) -> Result<&'a Signature, String> {
        let (primary, key) = (&self.primary.primary_key, &subkey.key);
        let is_valid = |own: &Signature, typ| own.typ() == Some(typ) && own.verify_subkey_binding(primary, key).is_ok();
        if subkey.signatures.iter().any(|own| is_valid(own, SignatureType::SubkeyRevocation)) {
            return Err("the subkey is revoked".into());
        }
        let binds = |own: &Signature| expiry(own, now).is_none() && is_valid(own, SignatureType::SubkeyBinding);
        let binding = newest(&subkey.signatures, binds).ok_or("the subkey is not bound to its key")?;
        if let Some(end) = key_expiry(key, &[binding], now) {
            return Err(format!("the subkey expired at {end}"));
        }
        // Else anybody could adopt another's subkey, and with it its signatures.
        match binding.embedded_signature() {
            Some(back) if back.verify_primary_key_binding(key, primary).is_ok() => Ok(binding),
            _ => Err("the subkey is not cross-certified for signing".into()),
        }
    }
}

/// Within a key gpgv refuses only MD5. One of Ubuntu's keys signs itself with SHA-1.
fn newest(signatures: &[Signature], is_valid: impl Fn(&Signature) -> bool) -> Option<&Signature> {
    let mut signatures = Vec::from_iter(signatures);
    signatures.sort_by_key(|signature| signature.created());
    signatures.into_iter().rfind(|signature| signature.hash_alg() != Some(HashAlgorithm::Md5) && is_valid(signature))
}

fn key_flags(signature: &Signature) -> Option<&KeyFlags> {
    signature.config()?.hashed_subpackets().find_map(|subpacket| match &subpacket.data {
        SubpacketData::KeyFlags(flags) => Some(flags),
        _ => None,
    })
}

/// When a signature expired, if it has.
pub fn expiry(signature: &Signature, now: Timestamp) -> Option<Timestamp> {
    ended(signature.created()?, signature.signature_expiration_time().and_then(ExpirationDuration::as_secs)?, now)
}

fn key_expiry(key: &impl KeyDetails, bindings: &[&Signature], now: Timestamp) -> Option<Timestamp> {
    ended(key.created_at(), bindings.iter().find_map(|binding| binding.key_expiration_time()?.as_secs())?, now)
}

fn ended(start: pgp::types::Timestamp, seconds: u32, now: Timestamp) -> Option<Timestamp> {
    Timestamp::from_second(i64::from(start.as_secs()) + i64::from(seconds)).ok().filter(|end| *end <= now)
}

#[cfg(test)]
mod tests {
    use pgp::composed::Deserializable;

    use super::*;

    #[test]
    fn every_built_in_key_may_sign() {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        for (text, count) in [(include_str!("keys/debian.asc"), 9), (include_str!("keys/ubuntu.asc"), 2)] {
            let keys: Vec<_> = SignedPublicKey::from_string_many(text).unwrap().0.map(Result::unwrap).collect();
            assert_eq!(keys.len(), count);
            for primary in &keys {
                for subkey in primary.public_subkeys.iter().map(Some).chain([None]) {
                    assert_eq!(Signer { primary, subkey }.check(&keys, now), Ok(()));
                }
            }
        }
    }
}
