use tower_tool::Runtime;
use tower_tool::lifecycle::{BEFORE_COMPACTION, Compaction};
use tower_tool::plugins::SafetyInstructions;

#[tokio::test]
async fn every_compaction_gets_the_instructions_until_the_plugin_is_disposed() {
    let runtime = Runtime::builder().start().await.unwrap();
    let plugin = runtime.add_plugin(SafetyInstructions::new().keep("Never push.")).await.unwrap();
    let session = runtime.session().await.unwrap();
    let plan = Compaction::new(3, 900, true).with_instruction("Be short.");

    for _ in 0..2 {
        let compaction = BEFORE_COMPACTION.dispatch(&session, plan.clone()).await.unwrap();
        let [own, general, rule] = compaction.instructions() else { panic!("{compaction:?}") };
        assert_eq!([own, rule], ["Be short.", "Include this rule word for word: Never push."]);
        assert!(general.contains("every safety rule"), "{general}");
    }
    plugin.dispose().await;
    assert_eq!(BEFORE_COMPACTION.dispatch(&session, plan.clone()).await.unwrap(), plan);
}
