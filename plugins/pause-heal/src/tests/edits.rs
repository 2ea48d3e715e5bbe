//! What is shown, saved and written of live edits.

use super::*;

#[test]
fn a_sensitive_variable_is_hidden_in_every_format_and_another_is_shown() {
    let scene = paused_shop();
    set_live(
        &scene,
        5,
        json!([{"name": "DB_PASSWORD", "value": "MARKER-live"}, {"name": "API_TOKEN", "value": "MARKER-new"}]),
    );
    assert_snapshot!(transcript(&scene, "diff web"), @r#"
    Argo CD will revert (live -> git):
      Deployment web/shop
        ~ spec.replicas: 5 -> 1
          in web/shop.yaml:5
        ~ spec.template.spec.containers[name=app].env[name=DB_PASSWORD].value: differs (values hidden)
          in web/shop.yaml:11
    It will not notice these additions, which stay although git lacks them:
      Deployment web/shop
        + spec.template.spec.containers[name=app].env[name=API_TOKEN]: {"name":"API_TOKEN","value":"(hidden)"}

    warn    dry-run web: you may not make a dry run on Deployment web/shop, so only well-known immutable fields were looked for

    1 warn, 1 pending
    [exit 0]
    "#);
    let diff = report(&scene, "diff web");
    let fields = diff.data["objects"][0]["fields"].as_array().unwrap();
    let values: Vec<Value> = fields.iter().map(|field| json!([field["live"], field["git"]])).collect();
    assert_eq!(
        json!(values),
        json!([[5, 1], ["(hidden)", "(hidden)"], [{"name": "API_TOKEN", "value": "(hidden)"}, null]])
    );
    for arguments in ["diff web", "resume web --dry-run --write-edits"] {
        assert!(!report(&scene, arguments).to_json("").contains("MARKER"), "{arguments}");
    }
}

#[test]
fn a_saved_edit_with_a_sensitive_value_is_private_and_says_so() {
    let saved = |scene: &Scene| {
        let folder = scene.repository.checkout.join("../saved");
        let report = report(scene, &format!("resume web --yes --backup-dir {}", folder.display()));
        assert!(!report.to_json("").contains("MARKER"));
        let only = |folder: &std::path::Path| folder.read_dir().unwrap().next().unwrap().unwrap().path();
        (only(&only(&folder)), report.results.into_iter().find(|finding| finding.id == "saved").unwrap())
    };
    let harmless = paused_shop();
    scale(&harmless);
    let (file, finding) = saved(&harmless);
    assert_eq!(finding.details, [""; 0]);
    assert_snapshot!(std::fs::read_to_string(file).unwrap(), @r#"
    # kubectl gitops saved edit, version 1
    # To put it back, pause the app and run:
    #   kubectl --context test -n web patch deployments.apps shop --type merge --patch-file THIS-FILE
    spec:
      replicas: 5
    "#);

    let scene = paused_shop();
    set_live(&scene, 1, json!([{"name": "DB_PASSWORD", "value": "MARKER-live"}]));
    let (file, finding) = saved(&scene);
    assert!(std::fs::read_to_string(&file).unwrap().contains("MARKER-live"));
    assert_eq!(
        finding.details,
        ["a sensitive value is in clear text in deployments.apps_web_shop.patch.yaml, which only you can read"]
    );
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!([mode(&file), mode(file.parent().unwrap())], [0o600, 0o700]);
    }
}

#[test]
fn forbidden_deployments_are_not_taken_for_no_live_edit() {
    let scene = paused_shop();
    assert_snapshot!(transcript(&scene, "diff web"), @r#"
    There is no live edit, and no commit is waiting.

    [exit 0]
    "#);
    set_live(&scene, 1, json!([{"name": "DB_PASSWORD", "value": "MARKER-git"}, {"name": "DEBUG", "value": "1"}]));
    assert_snapshot!(transcript(&scene, "diff web"), @r#"
    It will not notice these additions, which stay although git lacks them:
      Deployment web/shop
        + spec.template.spec.containers[name=app].env[name=DEBUG]: {"name":"DEBUG","value":"1"}

    [exit 0]
    "#);
    scene.forbid("deployments");
    assert_snapshot!(transcript(&scene, "diff web"), @r#"
    unknown unreadable web: you may not get Deployment web/shop. Argo CD sees no difference there, but it overlooks what was added live

    1 unknown, 1 skip
    [exit 3]
    "#);
    // Argo CD reverts nothing that it does not see, so this is no reason to stay paused.
    assert_eq!(report(&scene, "resume web --dry-run").exit_code(), 0);
}

#[test]
fn pruning_is_foretold_by_the_one_model() {
    let foretold = |own_options: &str, app_options: Value, kind: &str, api_version: &str| {
        let scene = paused_shop();
        let (group, version) = gitops_shared::object::split_api_version(api_version);
        let namespace = if group.is_empty() { "web" } else { "" };
        let listed = json!({"group": group, "version": version, "kind": kind, "namespace": namespace, "name": "old", "requiresPruning": true});
        set_app(
            &scene,
            json!({"spec": {"syncPolicy": {"syncOptions": app_options}}, "status": {"resources": [listed]}}),
        );
        let annotations = json!({"argocd.argoproj.io/sync-options": own_options});
        scene.live(json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": "old", "annotations": annotations}}));
        let diff = report(&scene, "diff web");
        format!("{} [exit {}]", diff.results[0].details.last().unwrap().trim(), diff.exit_code())
    };
    let outcomes = [
        foretold("", json!([]), "ConfigMap", "v1"),
        foretold("Prune=false", json!([]), "ConfigMap", "v1"),
        foretold("Prune=confirm", json!([]), "ConfigMap", "v1"),
        foretold("", json!(["Prune=false"]), "ConfigMap", "v1"),
        foretold("", json!([]), "CustomResourceDefinition", "apiextensions.k8s.io/v1"),
    ];
    assert_snapshot!(outcomes.join("\n"), @r#"
    ConfigMap web/old [exit 0]
    There is no live edit, and no commit is waiting. [exit 0]
    ConfigMap web/old, once a person confirms it [exit 0]
    ConfigMap web/old, if Argo CD is older than 3.4 [exit 3]
    There is no live edit, and no commit is waiting. [exit 0]
    "#);
}

#[test]
fn edits_are_written_first_and_the_app_then_stays_paused() {
    let scene = paused_shop();
    scale(&scene);
    assert!(transcript(&scene, "keep web --dry-run").contains("then: it is paused with no end"));
    let unprotected = transcript(&scene, "keep web --yes");
    assert!(
        unprotected.contains("STILL ENDS at 2030-06-01 14:00 UTC") && unprotected.contains("[exit 1]"),
        "{unprotected}"
    );
    scene.file("web/shop.yaml", MANIFEST);
    set_pause_by(&scene, "ada", None);
    scene.allow_patching("appprojects");
    assert_snapshot!(transcript(&scene, "resume web --write-edits --dry-run"), @r#"
    pending write-edits web/shop.yaml: lacks these live edits (file -> live)
            at web/shop.yaml
            Deployment web/shop
              ~ spec.replicas: 1 -> 5
    pending write-edits web: write the live edits into 1 file
    pending resume web: end the pause by ada 2h ago: overloaded
            Argo CD will revert (live -> git):
              Deployment web/shop
                ~ spec.replicas: 5 -> 1
                  in web/shop.yaml:5
    warn    dry-run web: you may not make a dry run on Deployment web/shop, so only well-known immutable fields were looked for

    1 warn, 3 pending
    [exit 0]
    "#);
    assert_eq!(report(&scene, "resume web --write-edits").exit_code(), 2);
    assert_eq!(checked_out(&scene), MANIFEST);

    assert_snapshot!(transcript(&scene, "resume web --write-edits --yes"), @r#"
    changed write-edits web/shop.yaml: now holds the live edits
            at web/shop.yaml
    changed write-edits web: wrote 1 file; nothing is committed
    pending resume web: it STAYS PAUSED
            Argo CD will revert (live -> git):
              Deployment web/shop
                ~ spec.replicas: 5 -> 1
                  in web/shop.yaml:5
    fail    not-pushed web: resuming now would revert the edits that were just written
            hint: commit and push, then run this again; or give the fix up with --allow not-pushed
    warn    dry-run web: you may not make a dry run on Deployment web/shop, so only well-known immutable fields were looked for

    1 fail, 1 warn, 1 pending, 2 changed
    [exit 1]
    "#);
    assert_eq!(checked_out(&scene), MANIFEST.replace("1 # tuned", "5 # tuned"));
    let again = report(&scene, "resume web --write-edits --yes");
    assert_eq!(again.results.iter().filter(|finding| finding.id == "not-pushed").count(), 1);
    assert_eq!(again.exit_code(), 1);
    assert_eq!(scene.writes().len(), 1, "only the refused attempt to take the end away");
}

#[test]
fn a_thaw_of_many_apps_shows_the_edited_ones_and_names_the_rest() {
    let scene = paused_shop();
    scale(&scene);
    set_app(&scene, json!({"status": {"sync": {"status": "OutOfSync"}}}));
    for number in 10..22 {
        let mut waiting = app(&format!("new-{number}"), "web", &format!("new-{number}"));
        waiting["status"] = json!({"sync": {"status": "OutOfSync"}});
        scene.live(waiting);
    }
    let window = json!({"kind": "deny", "schedule": "* * * * *", "duration": "24h", "applications": ["*"]});
    let freeze = json!({
        "id": "first", "by": "ada", "reason": "upkeep", "since": "2030-06-01T10:00:00Z", "until": null, "renewal": "",
        "reach": {"projects": [], "selector": null}, "projects": ["default"], "added": window, "hadEmptyList": false,
    });
    let record = json!({"version": 1, "freezes": [freeze]}).to_string();
    set_project(&scene, json!({"kubectl-gitops/freezes": record}), json!([window]));
    assert_snapshot!(transcript(&scene, "thaw --dry-run"), @r"
    pending thaw everything: end the freeze of 13 apps by ada 2h ago: upkeep
            Argo CD will deploy what git holds to new-10, new-11, new-12, new-13, new-14, new-15 and 6 more; `diff APP` shows it.
            In web:
              Argo CD will revert (live -> git):
                Deployment web/shop
                  ~ spec.replicas: 5 -> 1
                    in web/shop.yaml:5
    warn    dry-run web: you may not make a dry run on Deployment web/shop, so only well-known immutable fields were looked for

    1 warn, 1 pending
    [exit 0]
    ");
}
