// What each panel shows of a reply from /status. A panel with nothing to show is hidden.

const REFUSAL_SECONDS = 300;  // for which a refused request counts against the server's health

// Each count's title and meaning. Those that are not USUAL show only once they are above 0.
const COUNTS = {
  predicted: ["events", "Asked about, or sent with a label."],
  learned: ["learned", "Events that were scored against their label, and then learned."],
  waiting: ["waiting", "Events that wait for a label, or are held with one."],
  held: ["held", "Labels that are learned once their event reaches its maximum age."],
  unanswered: ["unanswered", "Learned events that came before the model knew any class."],
  abstained: ["abstained", "Learned events whose answer was below the minimum probability."],
  silent: ["silent", "Events that got no label in time, and were learned as silence means."],
  corrected: ["corrected", "Labels that took the place of an earlier one."],
  expired: ["expired", "Events that left without being learned."],
  overflowed: ["overflowed", "Expired events that were lost to a full waiting room."],
  replaced: ["replaced", "Waiting events that another with the same id displaced."],
  orphans: ["orphans", "Labels for which no event was waiting."],
  repeated: ["repeated", "Labels for an event that already had one."],
  rejected: ["rejected", "Records that a run on this folder set aside."],
  reloads: ["reloads", "Times that a new model was taken up."],
  refused: ["refused", "Requests that got an error since the server started."],
};
const USUAL = ["predicted", "learned", "waiting", "refused"];

// Each kind of alarm's subject, and where to look first.
const ALARMS = {
  feature: [null, "Check whatever sends this field: it may have been renamed, rescaled or left empty."],
  predictions: ["Predicted classes", "See whether a feature has changed too. If none has, the events themselves may have."],
  labels: ["Labels", "Check whatever sends the labels: it may have lost or renamed a class."],
  error: ["Recent error", "Check that the labels are right, and that they go to the right ids."],
};

const subject = ({kind, feature}) => ALARMS[kind][0] ?? `Feature ${feature}`;
const sameSubject = one => other => one.kind === other.kind && one.feature === other.feature;
const activeAlarms = status => status.alarms.filter(alarm => alarm.active);
const isNew = ({counts}) => !counts.predicted && !counts.records;
const sentence = text => text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");

// Return the tone, the title and the details. The gravest finding gives the first two.
function health(status) {
  const {learns, failure, refusal, recent, counts} = status, alarms = activeAlarms(status);
  const findings = [
    failure && (learns
      ? ["bad", "The state cannot be written", `Writing is tried again by itself. The cause: ${failure}`]
      : ["bad", "The latest model cannot be loaded", `The one before it still answers. The cause: ${failure}`]),
    alarms.length > 0 && ["bad", counted(alarms.length, "alarm"), alarms.map(subject).join(" · ")],
    refusal && status.now - refusal.at < REFUSAL_SECONDS
      && ["doubtful", "Requests are being refused", `${counted(counts.refused, "request")} so far. The latest is below.`],
    isNew(status) && ["idle", "Ready", "No event has come yet."],
    !isNew(status) && !status.class_count
      && ["idle", "Nothing is learned yet", heldLabels(counts) || "Events get no answer until a label has been learned."],
  ].filter(Boolean);
  if (!findings.length) findings.push(["good", "Healthy", "There is no alarm."]);
  const progress = recent?.count > 0 && `The model was right on ${percent(recent.accuracy)} of the latest `
    + `${counted(recent.count, "label")}, and the majority class on ${percent(recent.majority_accuracy)}.`;
  const age = !learns && `This model was saved ${duration(status.now - status.saved_at)} ago, at `
    + `${moment(status.saved_at)}. ${status.follows ? "A newer one is taken up by itself." : "Without --reload, it is never replaced."}`;
  return [...findings[0].slice(0, 2), ...findings.map(finding => finding[2]), progress, age];
}

function heldLabels({held}) {
  return held > 0 && `${counted(held, "label")} came. Each is held until its event reaches --max-age, and is learned then.`;
}

const canUndo = (alarm, {counts, versions}) =>
  counts.learned > alarm.since && versions?.some(version => version.learned <= alarm.since);

function remedies(alarm, status) {
  const {learns, source, counts} = status, steps = [ALARMS[alarm.kind][1]];
  if (!learns) return [...steps, "If the change is real, serve a model that has learned it."];
  steps.push("If the change is real, leave it: the model goes on learning.");
  if (counts.learned <= alarm.since) return [...steps, "Nothing has been learned since it began."];
  if (!canUndo(alarm, status)) return [...steps, "No version of the model from before it is kept."];
  return [...steps, [
    "If it is a fault, mend that first. Then stop the server, go back to the last version from before the alarm, "
      + "and start it again. That forgets what was learned since, and can be undone.",
    rollback(source, alarm.since),
  ]];
}

const rollback = (source, to) => command(`stream-nb rollback ${quoted(source)} --to ${to}`);
const since = (alarm, {learns}) => learns && `began after ${counted(alarm.since, "label")}`;

function alarmCard(alarm, status) {
  const shares = status.distributions.find(sameSubject(alarm));
  return make("section", {class: "alarm"},
    make("div", {class: "heading"}, heading(subject(alarm)), note(since(alarm, status))),
    make("div", {class: "columns"},
      make("div", {class: "flow"}, paragraph(sentence(alarm.message)), make("h3", {}, "What to do"),
        make("ol", {}, remedies(alarm, status).map(step => make("li", {}, step)))),
      shares && make("div", {class: "flow"}, distribution(shares), usualAndRecent())));
}

// The cause is mended before a rollback, and that ends the alarm.
function endedAlarm(alarm, status) {
  return make("li", {},
    make("div", {class: "heading"}, make("b", {}, subject(alarm)), note(since(alarm, status))),
    paragraph(sentence(alarm.message)),
    canUndo(alarm, status) && [
      note("To forget all that was learned since it began, stop the server and run:"),
      rollback(status.source, alarm.since),
    ]);
}

function curl(route, body, {is_open}) {
  return command([
    `curl ${quoted(new URL(route, location).href)} -H 'Content-Type: application/json'`,
    ...is_open ? [] : ['-H "Authorization: Bearer $STREAM_NB_TOKEN"'],
    `-d ${quoted(body)}`,
  ].join(" \\\n  "));
}

const classLink = name => make("button", {class: "link", "data-action": "lookUp"}, name);

function confusionMatrix({names, counts}) {
  return table("matrix", ["true \\ answered", ...names], counts.map((own, place) => {
    const total = own.reduce((sum, count) => sum + count, 0) || 1;
    return row(names[place], ...own.map(count => make("td", {size: count / total}, whole(count))));
  }));
}

function classCard({name, share, scores, telling}) {
  const rates = scores && ` · recall ${percent(scores.recall)} · precision ${percent(scores.precision)}`;
  return make("div", {},
    make("h3", {}, name),
    note(scores ? counted(scores.support, "label") : `${percent(share)} of what was learned`, rates),
    bars(telling, strength => strength.toFixed(3)));
}

const PANELS = {
  alarms: status => activeAlarms(status).map(alarm => alarmCard(alarm, status)),

  refusal: ({refusal}) => refusal && [
    make("div", {class: "heading"}, heading("The latest refused request"), note(moment(refusal.at))),
    paragraph(make("b", {}, `${refusal.request} got ${refusal.code}`),
      refusal.index !== null && ` for the record at index ${refusal.index}`, `: ${refusal.error}`),
  ],

  start: (status, example) => isNew(status) && example && [
    heading("Send a first request"),
    ...status.class_count ? [] : [
      paragraph("Teach it an event. Put in your own fields and label first, since it learns what you send."),
      curl("learn", example.learn, status),
    ],
    paragraph("Ask about an event.", status.learns && ' If you add an "id", the event waits for its label at /label.'),
    curl("predict", example.predict, status),
  ],

  counts: status => !isNew(status) && Object.entries(COUNTS)
    .filter(([name]) => status.counts[name] || name in status.counts && USUAL.includes(name))
    .map(([name, [title, meaning]]) => make("div", {},
      make("dt", {}, make("b", {}, whole(status.counts[name])), title), make("dd", {class: "quiet"}, meaning))),

  history: ({history, alarms}) => history?.length > 0 && [heading("Accuracy over time"), ...accuracyChart(history, alarms)],

  figures: ({figures, recent}) => figures?.length > 0 && [
    heading("Metrics"),
    table("ruled", ["", `latest ${whole(recent.count)}`, "overall"], figures.map(([name, ...values]) =>
      row(make("div", {class: name.startsWith(" ") ? "indented" : ""}, name), ...values))),
  ],

  mistakes: ({counts, confusion, mistakes}) => {
    if (!counts.learned) return null;
    if (confusion) return [heading("Answers by class"), confusionMatrix(confusion)];
    return [heading("Commonest mistakes"), !mistakes.length ? note("There has been none.") : table(
      "ruled", ["true class → answer", "events"],
      mistakes.map(([truth, answer, count]) => row(
        [classLink(truth), make("div", {class: "answered"}, "→", classLink(answer))], whole(count))))];
  },

  profiles: ({profiles}) => profiles?.length > 0 && [
    heading("Busiest entities"), make("ul", {class: "plain"}, profiles.map(words => make("li", {}, words))),
  ],

  classes: ({classes, found, class_count}) => {
    const order = classes.some(each => each.scores) ? "weakest (by F1)" : "commonest";
    const matches = found < class_count ? `${whole(found)} of ${counted(class_count, "class")} match. ` : "";
    const rest = found > classes.length
      ? `These are the ${classes.length} ${order} of ${whole(found)}. Look up any other by name. ` : "";
    return [
      note(matches, rest, found > 0 && "The bars show what most sets each class apart."),
      make("div", {class: "cards"}, classes.map(classCard)),
    ];
  },

  ended: status => {
    const ended = status.alarms.filter(alarm => !alarm.active).reverse();
    return ended.length > 0 && [
      heading("Alarms that have ended"), make("ul", {class: "plain"}, ended.map(alarm => endedAlarm(alarm, status))),
    ];
  },

  versions: ({versions, source}) => versions?.length > 1 && [
    heading("Versions"),
    table("ruled", ["saved at", "labels learned"], versions.toReversed().map(
      each => row(moment(each.saved_at), whole(each.learned)))),
    note("To go back to one, stop the server and give its labels as N:"),
    rollback(source, "N"),
  ],

  distributions: status => {
    const calm = status.distributions.filter(shares => !activeAlarms(status).some(sameSubject(shares)));
    return calm.length > 0 && [
      make("div", {class: "heading"}, heading("Watched, with no alarm"), usualAndRecent()),
      make("div", {class: "cards"}, calm.map(shares => make("div", {}, make("h3", {}, subject(shares)), distribution(shares)))),
    ];
  },
};

function answerPanel(why) {
  const signed = size => Math.abs(size) >= 1e6 ? (size > 0 ? "+∞" : "−∞") : (size < 0 ? "−" : "+") + Math.abs(size).toFixed(2);
  return [
    make("h3", {}, why.prediction === null ? "No answer" : `Answer: ${why.prediction}`),
    paragraph(why.rule),
    why.unknown && make("p", {class: "problem"}, `Left out, as the model does not use them: ${why.unknown}.`),
    why.has_evidence === false && make("p", {class: "problem"}, "None of these values is evidence, so this is only the prior."),
    why.probabilities && bars(why.probabilities, percent, 1),
    ...why.chosen === why.rival ? [] : [
      make("h3", {}, why.prediction === null ? `Why not ${why.chosen}` : `Why ${why.chosen} and not ${why.rival}`),
      bars(why.reasons, signed),
      note(`In log odds of ${why.chosen} against ${why.rival}. They add up to `
        + `${signed(why.reasons.reduce((sum, [, size]) => sum + size, 0))}.`),
    ],
  ];
}
