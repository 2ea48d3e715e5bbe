//! What a rehearsal has shown, as text and as data.

use std::collections::BTreeMap;

use gitops_shared::argocd::{SECRET_TYPE, secret_text};
use gitops_shared::checks::INVALID_MANIFEST;
use gitops_shared::config::StepKind;
use gitops_shared::inventory::Node;
use gitops_shared::object::Object;
use gitops_shared::report::{Page, Report, Tone};
use gitops_shared::secret::without_credentials;
use gitops_shared::sync::forecast::NOT_EVALUATED;
use gitops_shared::{ErrorKind, Finding, Status, words};
use serde_json::{Value, json};

use super::causes;
use super::play::{Event, Play};
use super::script::Script;

const ID: &str = "rehearse";

pub fn report(script: &Script, play: &Play, report: &mut Report) {
    let all = script.declared.inventory.distinct().filter(|node| !node.is_assumed());
    let (apps, elsewhere): (Vec<&Node>, Vec<&Node>) =
        all.partition(|node| node.spec.as_ref().is_none_or(|spec| script.is_here(spec)));
    let last_round = play.stop.as_ref().map_or(u32::MAX, |(_, round)| *round);
    let is_unread = |node: &Node| {
        node.rendered.problems.iter().any(|problem| problem.kind != ErrorKind::Failed && !problem.is_about_encryption())
    };
    // None where that cannot be told.
    let comes_up = |node: &Node| {
        let is_up = play.argocd.app(&node.id).and_then(|app| app.up_in_round).is_some_and(|round| round <= last_round);
        (!is_up || !is_unread(node)).then_some(is_up)
    };
    let up = apps.iter().filter(|node| comes_up(node) == Some(true)).count();
    let unread: Vec<&Node> = apps.iter().copied().filter(|node| is_unread(node)).collect();

    let counted = format!("{up} of {} would come up", words::count(apps.len(), "app"));
    let is_sure = unread.is_empty() && play.doubts.iter().all(|doubt| !doubt.is_unknown);
    let headline = match (&play.stop, play.causes.is_empty()) {
        (Some((step, _)), _) => Tone::Bad.of(format!("A rebuild would stop at step {step}. By then, {counted}.")),
        (None, false) => Tone::Bad.of(format!("A rebuild would not be whole: {counted}.")),
        (None, true) if is_sure => Tone::Good.of(format!("A rebuild would work: {counted}.")),
        (None, true) => {
            Tone::Warn.of(format!("Nothing is seen to stop a rebuild, but not all could be told: {counted}."))
        }
    };
    report.page.say(headline).gap();
    draw_order(play, &unread.iter().map(|node| script.label(node)).collect::<Vec<_>>(), &mut report.page);
    let mut assumptions = play.assumptions.clone();
    assumptions.extend(
        play.doubts
            .iter()
            .filter(|doubt| !doubt.is_unknown)
            .map(|doubt| format!("{}: {}.", doubt.subject, doubt.message)),
    );
    if !elsewhere.is_empty() {
        let others = words::count(elsewhere.len(), "app");
        assumptions.push(format!("Left out: {others} for other clusters. Choose one with --cluster NAME."));
    }
    report.page.gap();
    for assumption in &assumptions {
        report.page.say(Tone::Dim.of(assumption));
    }

    for cause in &play.causes {
        let finding = Finding::new(
            Status::Fail,
            cause.id,
            words::some(&cause.held_up, 4),
            script.declared.secrets().hide_known(&cause.message),
        );
        report.push(finding.details(cause.chain.clone()).hint(&cause.hint).at(cause.place.clone()));
    }
    for node in &unread {
        let problem = node.rendered.gravest_problem();
        report.results.extend(problem.map(|problem| {
            Finding::unknown(NOT_EVALUATED, script.label(node), problem).at(script.declared.inventory.place(node))
        }));
    }
    for doubt in play.doubts.iter().filter(|doubt| doubt.is_unknown) {
        let finding =
            Finding::new(Status::Unknown, NOT_EVALUATED, &doubt.subject, &doubt.message).at(doubt.place.clone());
        report.push(Finding { hint: doubt.hint.clone(), ..finding });
    }
    report.results.extend(warnings(script, play));
    report.results.extend(unregistered_clusters(script, play, &elsewhere));
    if play.causes.is_empty() && is_sure {
        report.push(Finding::new(Status::Pass, ID, "", counted).shown());
    }

    let row = |node: &&Node| json!({"name": script.label(node), "kind": node.id.kind, "comesUp": comes_up(node)});
    let event = |event: &Event| match event {
        Event::Step { name, remark } => json!({"step": name, "assumed": remark.is_some()}),
        Event::Apps(apps) => json!({"apps": apps}),
    };
    report.set_data("apps", apps.iter().map(row).collect::<Value>());
    report.set_data("order", play.events.iter().map(event).collect::<Value>());
    report.set_data("stopsAt", play.stop.as_ref().map(|(step, _)| step));
    report.set_data("assumptions", assumptions);
}

fn draw_order(play: &Play, unread: &[String], page: &mut Page) {
    let stop = play.stop.as_ref().map(|(step, _)| step);
    let mut is_past_the_stop = false;
    for event in &play.events {
        match event {
            Event::Step { .. } if is_past_the_stop => break,
            Event::Step { name, remark } => {
                is_past_the_stop = Some(name) == stop;
                let remark = if is_past_the_stop { Some("does not finish") } else { remark.as_deref() };
                page.item(
                    "  step  ",
                    format!("{name}{}", remark.map(|remark| format!(" ({remark})")).unwrap_or_default()),
                )
            }
            Event::Apps(apps) => {
                let read: Vec<&String> = apps.iter().filter(|app| !unread.contains(app)).collect();
                if read.is_empty() {
                    continue;
                }
                page.item(Tone::Good.of("    up  "), words::some(read, 12))
            }
        };
    }
}

/// The Secret may come from an operator or from `argocd cluster add`, so this is only a warning.
fn unregistered_clusters(script: &Script, play: &Play, elsewhere: &[&Node]) -> Vec<Finding> {
    let objects = play.site.objects.values().map(|stored| &stored.sent.manifest.object);
    let secrets = objects.filter(|object| object.label(SECRET_TYPE) == Some("cluster"));
    let mut registered: Vec<String> =
        secrets.flat_map(|secret| ["name", "server"].map(|key| secret_text(secret, key))).collect();
    registered.push("in-cluster".into());
    let mut by_cluster: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for node in elsewhere {
        let Some(cluster) = node.spec.as_ref().map(|spec| spec.destination.cluster()) else { continue };
        if node.unknown_cluster.stand_in.is_none()
            && play.stop.is_none()
            && !registered.iter().any(|known| known.trim_end_matches('/') == cluster.trim_end_matches('/'))
        {
            by_cluster.entry(cluster).or_default().push(script.label(node));
        }
    }
    let finding = |(cluster, apps): (&str, Vec<String>)| {
        let message = format!("no step and no app is seen to register its cluster, {}", without_credentials(cluster));
        let finding = Finding::new(Status::Warn, "cluster-not-registered", words::some(apps, 4), message);
        finding.hint("correct the destination, or add a `secret` step for that cluster")
    };
    by_cluster.into_iter().map(finding).collect()
}

fn warnings(script: &Script, play: &Play) -> Vec<Finding> {
    let mut findings = Vec::new();
    let came_up = || play.argocd.apps.iter().filter(|app| app.up_in_round.is_some());
    for app in came_up() {
        let Some(failure) = &app.failed_on else { continue };
        let message = format!(
            "its first sync may fail, since {}; a retry brings it up, unless the retries run out first",
            causes::retried(failure)
        );
        let finding =
            Finding::new(Status::Warn, "after-retries", script.label(app.node), message).at(failure.place.clone());
        findings.push(finding.hint("give it a later wave than what it needs, and let waves wait for health; or set syncPolicy.retry.limit to -1"));
    }
    let by_hand: Vec<String> =
        came_up().filter(|app| app.was_synced_by_hand).map(|app| script.label(app.node)).collect();
    if !by_hand.is_empty() {
        findings.push(Finding::new(
            Status::Warn,
            "manual-sync",
            words::some(by_hand, 6),
            "comes up only once a person syncs it, which is assumed",
        ));
    }
    for (id, said, place) in &play.site.dropped {
        let finding = Finding::new(
            Status::Warn,
            INVALID_MANIFEST,
            id,
            format!("the API server drops what it does not know: {said}"),
        );
        findings.push(finding.at(place.clone()).hint("correct the field's name, or remove it"));
    }
    let is_restored = |scene: &super::script::Scene| {
        let is_about_keys = scene.step.name.contains("seal")
            || scene.step.provides.iter().any(|provided| provided.contains("sealed-secrets"));
        is_about_keys && !matches!(scene.kind, StepKind::Helm(_) | StepKind::Wait(_))
    };
    let sealed = play.site.objects.values().find(|stored| stored.sent.manifest.object.kind() == "SealedSecret");
    if let Some(sealed) = sealed.filter(|_| !script.scenes.iter().any(is_restored)) {
        let finding = Finding::new(
            Status::Warn,
            "needs-backup",
            "SealedSecrets",
            "they open only with the old cluster's keys, and no step is named for restoring those",
        );
        findings.push(finding.at(sealed.sent.place("")).hint(format!("{} bootstrap capture --write", words::suite())));
    }
    findings
}
