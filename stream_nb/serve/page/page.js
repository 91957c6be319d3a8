// Talking to the server, and keeping the page up to date.

const REFRESH_MS = 2000, LATE_MS = 4000, GIVE_UP_MS = 30000;
const SEARCHED_CLASSES = 4;  // Fewer need no box to look one up.

let shownAt = null;  // when the figures on the page came, in seconds
let example = null;  // bodies for /learn and /predict, and how many classes the model had then
let refreshes = 0, tries = 0;  // A reply to any but the latest of each is dropped.

class Refused extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

async function ask(path, body) {
  const headers = {"Content-Type": "application/json"}, token = sessionStorage.getItem("token");
  // A header is bytes, and the server reads its token as UTF-8.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const method = body === undefined ? "GET" : "POST";
  const reply = await fetch(path, {method, headers, body, signal: AbortSignal.timeout(GIVE_UP_MS)});
  if (reply.ok) return reply.json();
  const problem = await reply.json().catch(() => ({}));
  throw new Refused(reply.status, problem.error ?? `The reply was ${reply.status} ${reply.statusText}.`);
}

function showHealth(tone, title, ...details) {
  $("health").hidden = false;
  $("health").className = tone;
  fill($("health"), [heading(title), ...details.filter(Boolean).map(text => paragraph(text))]);
  fill($("announcement"), [title]);
  document.title = tone === "bad" ? `${title} · stream-nb` : "stream-nb";
}

function show(status) {
  const selection = getSelection();
  shownAt = Date.now() / 1000;
  document.body.classList.remove("stale");
  $("login").hidden = true;
  document.querySelector("main").hidden = false;
  $("trying").hidden = $("lookup").hidden = !status.class_count;
  $("wanted").hidden = status.class_count < SEARCHED_CLASSES && !$("wanted").value;
  showHealth(...health(status));
  fill($("headline"), [`${status.model}, ${status.learns ? "with the state folder" : "a replica of"} ${status.source}`]);
  let isPaused = false;
  for (const [id, panel] of Object.entries(PANELS)) {
    if (!selection.isCollapsed && selection.containsNode($(id), true)) {
      isPaused = true;
    } else {
      const content = panel(status, example) || [];
      $(id).hidden = !content.length;
      fill($(id), content);
    }
  }
  fill($("updated"), [`Updated at ${moment(shownAt)}`, isPaused && ", but not where text is selected"]);
}

function showStale(error) {
  document.body.classList.add("stale");
  showHealth("bad", error instanceof Refused ? "The server gives no figures" : "The server does not answer",
    shownAt && `These figures are stale: they are from ${moment(shownAt)}, ${duration(Date.now() / 1000 - shownAt)} ago.`,
    error instanceof Refused ? sentence(error.message) : "It may have stopped or hung. This page keeps trying.");
}

function showLogin() {
  shownAt = null;
  document.querySelector("main").hidden = true;
  $("login").hidden = false;
  const where = "It is in the address that the server printed, or else in the server's STREAM_NB_TOKEN.";
  if (sessionStorage.getItem("token")) showHealth("bad", "That token was refused", `Enter the right one. ${where}`);
  else showHealth("idle", "This server needs its token", where);
}

async function fetchExample(classCount) {
  const before = example?.predict ?? "";
  example = {...await ask("status/example"), classCount};
  if ($("record").value === before && !$("answer").hasChildNodes()) $("record").value = example.predict;
}

async function refresh() {
  const turn = ++refreshes, isLatest = () => turn === refreshes;
  const watchdog = setInterval(() => isLatest() && showStale(), LATE_MS);
  let status;
  try {
    status = await ask(`status?${new URLSearchParams({class: $("wanted").value})}`);
    if (!example || !example.classCount && status.class_count) await fetchExample(status.class_count);
  } catch (error) {
    if (isLatest()) error.code === 401 ? showLogin() : showStale(error);
    return;
  } finally {
    clearInterval(watchdog);
  }
  if (isLatest()) show(status);
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, REFRESH_MS);
  }
}

function clearAnswer() {
  fill($("answer"), []);
  return ++tries;
}

async function tryRecord() {
  const turn = clearAnswer();
  fill($("answer"), [note("Asking…")]);
  // The text goes as it was typed, since JavaScript would round a long integer.
  const content = await ask("status/why", $("record").value).then(answerPanel, error => [
    make("p", {class: "problem"}, error instanceof Refused ? error.message : "The server does not answer."),
    error.code === 422 && note("Example fills in a record with the model's own fields."),
  ]);
  if (turn === tries) fill($("answer"), content);
}

// The token leaves the address bar, and is kept for the tab.
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    sessionStorage.setItem("token", given);
    history.replaceState(null, "", location.pathname);
  }
}

const ACTIONS = {
  async copy(button) {
    try {
      await navigator.clipboard.writeText(button.previousSibling.textContent);
      fill(button, ["Copied"]);
    } catch {  // A page from another machine has a clipboard only with TLS.
      getSelection().selectAllChildren(button.previousSibling);
    }
  },
  lookUp(button) {
    $("wanted").value = button.textContent;
    $("lookup").scrollIntoView({block: "nearest"});
    refresh();
  },
};

function onSubmit(id, act) {
  $(id).addEventListener("submit", event => {
    event.preventDefault();
    act();
  });
}

onSubmit("try", tryRecord);
onSubmit("login", () => {
  sessionStorage.setItem("token", $("token").value.trim());
  $("token").value = "";
  refresh();
});
$("record").addEventListener("input", clearAnswer);
$("wanted").addEventListener("input", refresh);
$("example").addEventListener("click", async () => {
  await fetchExample(example.classCount).catch(() => {});  // The one from before will do.
  $("record").value = example.predict;
  clearAnswer();
});
addEventListener("click", ({target}) => ACTIONS[target.dataset?.action]?.(target));
addEventListener("hashchange", takeToken);
takeToken();
keepFresh();
