//! The authorities and proxies of outbound connections.

use std::path::Path;

use super::{
    document::{Document, Invalid, Place},
    variables::Variables,
};
use crate::{
    domain::secret::Secret,
    outbound::{Authorities, Network},
};

pub(super) fn of(ca_file: Option<&Path>, place: &Place) -> Result<Network, Invalid> {
    let read =
        |key: &str, path: &Path| Authorities::read(&place.folder().join(path)).map_err(|why| Invalid::new(key, why));
    let variables = Variables::new(place);
    let mut authorities = ca_file.map(|path| read("ca_file", path)).transpose()?.unwrap_or_default();
    // The TLS libraries read this variable themselves, but only from the environment.
    if let Some(path) = variables.get("SSL_CERT_FILE").filter(|_| !place.environment.contains_key("SSL_CERT_FILE")) {
        authorities = authorities.and(&read("SSL_CERT_FILE in flowwatch.env", Path::new(path))?);
    }
    Ok(Network { authorities, ..proxies(&variables) })
}

fn proxies(variables: &Variables) -> Network {
    let in_either_case =
        |name: &str| variables.get(name).or_else(|| variables.get(&name.to_uppercase())).map(String::from);
    Network {
        authorities: Authorities::default(),
        http_proxy: in_either_case("http_proxy").map(Secret),
        https_proxy: in_either_case("https_proxy").map(Secret),
        no_proxy: in_either_case("no_proxy"),
    }
}

/// As much as can be read, for commands that work even where the file is broken or out of reach.
pub fn network_for_commands(place: &Place) -> Network {
    let from_file = || {
        let file = Document::read(place).ok()?.parse(Some(&["ca_file"])).ok()?.file;
        of(file.ca_file.as_deref(), place).ok()
    };
    from_file().unwrap_or_else(|| proxies(&Variables::new(place)))
}
