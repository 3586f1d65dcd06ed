//! Text from the panel stays text, and short, wherever the controller repeats it.

use anyhow::Result;
use panel_sim::{Effect, Route};
use serde_json::{Value, json};
use testbed::{Api, Svc};

use crate::{READY, builder, create, hasty};

#[tokio::test]
async fn the_panel_cannot_forge_a_log_line_or_reorder_a_condition_or_an_event() -> Result<()> {
    let odd = format!("odd\nFORGED line\u{1b}[2J\u{202e}{}", "x ".repeat(5000));
    let bed = builder().start().await?;
    let mut node = bed.node_spec("node-1");
    node.instance.addresses.extend([("ExternalIP".into(), odd.clone()), (odd.clone(), "10.0.0.9".into())]);
    node.instance.region.clone_from(&odd);
    bed.register(node).await?;
    let controller = hasty(&bed).arg("--resync-period=500ms").start().await?;
    let addresses = bed.initialised("node-1").await?.status.and_then(|status| status.addresses).unwrap_or_default();
    assert!(addresses.iter().map(|own| &own.type_).eq(["InternalIP", "Hostname"]), "{addresses:?}");

    create(&bed, &Svc::load_balancer("status")).await?;
    bed.panel.edit(|state| state.load_balancer("status").map(|own| own.status = format!("error {odd}")));
    bed.panel.inject(Effect::Alter("/public_ip", odd.clone().into()).for_service("address"));
    bed.apply(&Svc::load_balancer("address")).await?;
    bed.condition("address", READY, false, "").await?;
    let refusal = json!({"code": "unknown_lb_plan", "value": odd, "message": odd}).to_string();
    bed.panel.inject(Effect::Reply(422, refusal).on(Route::Create).for_service("refused"));
    bed.apply(&Svc::load_balancer("refused")).await?;
    bed.condition("refused", READY, false, "FORGED").await?;
    bed.event("refused", "FORGED").await?;
    controller.logged("FORGED").await?;
    controller.terminate().await?;

    let mut texts: Vec<_> = controller.log().lines().map(String::from).collect();
    for name in ["status", "address", "refused"] {
        let service: Value = bed.get(&Api::service_path(name)).await?;
        let conditions = service["status"]["conditions"].as_array().into_iter().flatten();
        texts.extend(conditions.filter_map(|condition| condition["message"].as_str()).map(String::from));
        texts.extend(bed.events(name).await?.into_iter().map(|event| event.message));
    }
    for text in texts {
        let is_plain = !text.contains(|c: char| c.is_control() || c == '\u{202e}');
        assert!(is_plain && !text.starts_with("FORGED") && text.len() < 2000, "{text:?}");
    }
    Ok(())
}
