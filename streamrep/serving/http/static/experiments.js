// Each experiment's verdict, and the figures behind it.

import { amount, capital, change, count, counted, duration, figure, rough, settings, share, signed, when } from "./formats.js";
import { card, curl, element, empty, grid, hint, link, list, name, table, tag } from "./parts.js";

const VERDICTS = {
  better: ["Better than", "good"],
  worse: ["Worse than", "bad"],
  same: ["About the same as", ""],
  unclear: ["Not yet clear against", ""],
  too_few: ["Too few users to compare with", ""],
  mismatch: ["Cannot be compared with", "bad"],
};
const EXAMPLE = { name: "first test", arms: [{ name: "trending", share: 0.1, defaults: { strategy: "trending" } }, { name: "personal", share: 0.9 }] };

export const experiments = {
  live: true,
  load: (get) => get("totals/experiments"),
  show: (data, { hasKey }) => grid(data.experiments.length ? data.experiments.map(details) : card("No experiment has been run", { className: "whole" },
    hint("This one gives a tenth of the users the trending list, to measure what personal lists add."), curl("start_experiment", EXAMPLE, hasKey))),
};

/** The overview's card. */
export function summary(experiment) {
  if (!experiment) return card("Experiment", { id: "experiment" }, empty("None is running. ", link("experiments", {}, "Start one"), " to measure the lift."));
  return card(["Experiment: ", link("experiments", {}, experiment.name)], { id: "experiment" },
    verdicts(experiment),
    list(experiment.arms.map((arm) => [[name(arm.name), hint(counted(arm.users, "user"))], `${figure(arm.outcome.per_user)} a user`])),
    hint(`Since ${when(experiment.started)}.`));
}

function interval({ difference, relative }) {
  const [own, written] = relative ? [relative, change] : [difference, signed];
  const unit = relative ? "" : " a user";
  return own && { value: written(own.value) + unit, range: `${written(own.low)} to ${written(own.high)}${unit}` };
}

function verdicts({ arms: [control, ...others], ended }) {
  return others.map((arm) => {
    const [words, shade] = VERDICTS[arm.verdict];
    const found = arm.verdict !== "mismatch" && interval(arm.outcome);
    const time = arm.more_seconds ? `, or ${duration(arm.more_seconds)} at this pace` : "";
    const needs = `${ended ? "It needed" : "It needs"} ${arm.verdict === "too_few" ? "at least" : "about"} ${rough(arm.more_users)} more users${time}.`;
    return element("div", { className: "verdict" },
      ["better", "worse"].includes(arm.verdict) && element("p", { className: `big ${shade}` }, found.value),
      element("p", {}, element("strong", {}, name(arm.name)), `: ${words.toLowerCase()} `, name(control.name), found && `, by ${found.range}`, "."),
      arm.more_users != null && hint(needs),
      arm.verdict === "mismatch" && hint("The arms do not have their shares of the users. Check whether one arm's requests are refused."));
  });
}

function details(experiment) {
  const { arms, started, ended, placements, per_slate } = experiment;
  const kinds = Object.keys(arms[0].kinds);
  const about = (arm, place) => [place ? "" : "The control", arm.own_list ? "The site's own list" : settings(arm.defaults), `${share(arm.share)} of users`];
  const measured = (outcome) => (!experiment.mismatch && interval(outcome) ? hint(interval(outcome).range) : null);
  const { cap } = arms[0].outcome;
  return card([name(experiment.name), tag(ended ? "ended" : "running", ended ? "" : "good")], { className: "whole experiment" },
    hint(ended ? `From ${when(started)} to ${when(ended)}` : `Since ${when(started)}`, ", on ", placements.length ? name(placements.join(", ")) : "every personal list", "."),
    verdicts(experiment),
    table(["Arm", "Users", "Slates", "Earned by a user", ...kinds.map(capital)], arms.map((arm, place) => [
      [name(arm.name), hint(name(about(arm, place).filter(Boolean).join("; ")))],
      count(arm.users),
      count(arm.slates),
      [figure(arm.outcome.per_user), measured(arm.outcome)],
      ...kinds.map((kind) => [count(arm.kinds[kind].events), measured(arm.kinds[kind])]),
    ])),
    hint("All that a user does counts, whether or not a slate led to it. ", cap != null && `No user counts for more than ${amount(cap)}. `,
      "A range compares a user's worth with the control's, and holds 95% of the time however often you look."),
    per_slate && hint("An earlier release began this holdout. Over its whole time, ",
      per_slate.arms.map((arm) => `${arm.name} earned ${amount(arm.reward)} from ${counted(arm.slates, "slate")}`).join(", and "),
      per_slate.relative && `: a lift for each slate of ${interval(per_slate).range}`, "."));
}
