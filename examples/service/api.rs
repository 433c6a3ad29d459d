//! What the plug-ins see of the service.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use lua_bridge::glam::Vec2;
use lua_bridge::{Class, FromLua, Struct, export};
use semver::{Version, VersionReq};

/// The version of a client.
#[derive(Struct)]
#[lua(foreign = "Version")]
struct VersionFields {
    major: u64,
    minor: u64,
}

#[export]
impl VersionFields {
    fn matches(this: &Version, requirement: &str) -> Result<bool> {
        Ok(VersionReq::parse(requirement)?.matches(this))
    }

    #[lua(operator = "tostring")]
    fn show(this: &Version) -> String {
        this.to_string()
    }
}

#[derive(Struct, Clone)]
pub struct Request {
    pub item: String,
    pub client: Version,
    /// Where to deliver, in kilometres from the shop.
    pub to: Vec2,
}

#[derive(FromLua)]
pub enum Offer {
    Price { cents: u32, delivery: Duration },
    Refused(String),
}

#[derive(Debug)]
pub struct NotStocked(pub String);

impl fmt::Display for NotStocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not stocked", self.0)
    }
}

impl std::error::Error for NotStocked {}

/// Stands for a database, which all tenants share.
#[derive(Class)]
pub struct Catalog {
    #[lua(skip)]
    prices: BTreeMap<&'static str, u32>,
}

#[export]
impl Catalog {
    #[lua(skip)]
    pub fn new(prices: impl Into<BTreeMap<&'static str, u32>>) -> Self {
        Self { prices: prices.into() }
    }

    /// Waits for an item's price, in cents.
    async fn price(&self, item: &str) -> Result<u32> {
        tokio::time::sleep(Duration::from_millis(5)).await;
        Ok(*self.prices.get(item).ok_or_else(|| NotStocked(item.into()))?)
    }

    fn items(&self) -> impl Iterator<Item = &str> {
        self.prices.keys().copied()
    }
}

/// What one tenant has used, on all its threads.
#[derive(Class, Default)]
pub struct Usage {
    #[lua(read_only)]
    pub lookups: u32,
}

#[export]
impl Usage {
    fn count(&mut self) {
        self.lookups += 1;
    }
}
