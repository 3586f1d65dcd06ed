//! Who may connect.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{Bed, Svc, traffic};

use crate::{answers, fails, serve};

pub async fn source_ranges_keep_others_out_until_they_are_removed(bed: &Bed) -> Result<()> {
    let (office, home) = (bed.network.node(1000), bed.network.node(2000));
    let open = Svc::load_balancer("guarded");
    let _pods = serve(bed, &open.clone().spec("loadBalancerSourceRanges", json!([format!("{office}/32")]))).await?;
    let url = format!("http://{}/", bed.endpoint("guarded", 80).await?);
    let from = async |client: Ipv4Addr| {
        traffic::text(traffic::client(None)?.local_address(IpAddr::from(client)).build()?.get(&url)).await
    };
    ensure!(from(home).await.is_err(), "it was open to everyone when its address was published");
    answers("guarded", async || from(office).await).await?;

    bed.apply(&open.clone().set("source-ranges", &format!(" {home}, "))).await?;
    answers("guarded", async || from(home).await).await?;
    fails(async || from(office).await).await?;

    bed.apply(&open).await?;
    answers("guarded", async || from(office).await).await?;
    answers("guarded", async || from(home).await).await
}
