//! A multi-threaded tokio service that runs each tenant's plug-in in a sandbox of its own.
//!
//! `cargo run --example service`

mod api;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use lua_bridge::{Chunk, Env, Workers};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::timeout;

use api::{Catalog, NotStocked, Offer, Request, Usage};

const PLUGINS: [(&str, &str); 3] = [
    ("corner", include_str!("plugins/corner.lua")),
    ("outlet", include_str!("plugins/outlet.lua")),
    ("greedy", include_str!("plugins/greedy.lua")),
];

/// What a tenant's scripts see under `Host`.
const VISIBLE: [&str; 2] = ["Version", "Vec2"];

#[derive(Clone)]
struct Tenant {
    name: &'static str,
    workers: Workers,
    usage: Arc<Mutex<Usage>>,
}

impl Tenant {
    async fn start(
        name: &'static str,
        source: &'static str,
        catalog: Arc<Catalog>,
    ) -> Result<Self> {
        let usage = Arc::new(Mutex::new(Usage::default()));
        let (runtime, shared) = (Handle::current(), usage.clone());
        let open = move || {
            let mut env = Env::builder()
                .sandbox()
                .time_limit(Duration::from_millis(500))
                .exports(|name| VISIBLE.contains(&name))
                .build()?;
            env.set_global("catalog", catalog.clone())?;
            env.set_global("usage", shared.clone())?;
            env.exec(Chunk::new(source).name(format!("{name}.lua")))?;
            Ok(env)
        };
        let workers =
            Workers::builder().threads(2).executor(move |worker| runtime.block_on(worker));
        let workers = workers.build(open).await.with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, workers, usage })
    }

    /// A timeout drops the call's future, and that cancels the script.
    async fn quote(&self, request: Request) -> Result<Offer> {
        Ok(timeout(Duration::from_secs(5), self.workers.call("quote", request)).await??)
    }
}

fn describe(outcome: Result<Offer>) -> String {
    match outcome {
        Ok(Offer::Price { cents, delivery }) => format!("{cents} cents, in {delivery:?}"),
        Ok(Offer::Refused(reason)) => format!("refused: {reason}"),
        // The catalog's own error has come back through the script.
        Err(error) => match error.chain().find_map(|cause| cause.downcast_ref()) {
            Some(NotStocked(item)) => format!("we have no {item}"),
            None => format!("failed: {error}"),
        },
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let catalog = Arc::new(Catalog::new([("tea", 300), ("kettle", 2500)]));
    let mut tenants = Vec::new();
    for (name, source) in PLUGINS {
        tenants.push(Tenant::start(name, source, catalog.clone()).await?);
    }

    let mut calls = JoinSet::new();
    for tenant in &tenants {
        for (item, client) in [("tea", "2.1.0"), ("kettle", "1.9.3"), ("cake", "2.0.0")] {
            let request =
                Request { item: item.into(), client: client.parse()?, to: [3.0, 4.0].into() };
            let tenant = tenant.clone();
            calls.spawn(async move {
                format!("{} {item}: {}", tenant.name, describe(tenant.quote(request).await))
            });
        }
    }
    let mut lines = calls.join_all().await;
    lines.sort();
    println!("{}", lines.join("\n"));

    for Tenant { name, workers, usage } in tenants {
        workers.close().await?;
        println!("{name} looked up {} items", usage.lock().expect("no method panics").lookups);
    }
    Ok(())
}
