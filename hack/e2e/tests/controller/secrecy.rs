//! The search for leaked secrets, which ends every other test, can itself fail.

use anyhow::Result;
use serde_json::json;

use crate::builder;

#[tokio::test]
async fn the_search_fails_on_a_token_in_an_event_and_on_events_that_it_cannot_read() -> Result<()> {
    let bed = builder().quiet().not_installed().start().await?;
    let search = || bed.check_secrecy().map_err(|error| error.to_string());
    assert_eq!(search(), Ok(()));

    let about = json!({"kind": "Service", "namespace": "default", "name": "web"});
    let message = format!("the token is {}", panel_sim::TOKEN);
    bed.apply(&json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "leak"}, "involvedObject": about, "message": message})).await?;
    assert_eq!(search(), Err("an Event holds the controller's token".into()));

    bed.api_server.kill();
    assert_eq!(search(), Err("cannot read the Events to search them for secrets".into()));
    Ok(())
}
