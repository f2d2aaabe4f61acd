//! Made-up secrets.

pub fn noise(len: usize) -> String {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.alphanumeric()).collect()
}

pub fn made_up_token() -> String {
    format!("{}_{}", "ghp", noise(36))
}

/// Whether any five characters in a row of the secret are in the text.
pub fn leaks(text: &str, secret: &str) -> bool {
    (0..=secret.len() - 5).any(|at| text.contains(&secret[at..at + 5]))
}
