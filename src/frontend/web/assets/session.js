// Signs in, asks for the overview again and again, and says when no answer comes.

const LATE_MS = 5000;
const GIVE_UP_MS = 60000;
const RETRY_MS = 2000;

const part = (id) => document.getElementById(id);

// A browser may forbid storage. Then the key lasts until the page is reloaded.
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let key = stored((storage) => JSON.parse(storage.getItem("key")));
let skewMs = 0; // The node's clock, less ours.
let answeredAt = null;
let current = null; // Aborts the latest round, and the wait for the next.

function keep(fresh) {
  key = fresh;
  stored((storage) => storage.setItem("key", JSON.stringify(key)));
}

function alarm(text) {
  show(part("alarms"), text ? [html("p", { class: "alarm" }, text)] : []);
}

function showSignIn(refusal) {
  current?.abort();
  current = answeredAt = null;
  keep(null);
  alarm("");
  for (const id of ["sections", "zone", "where"]) part(id).replaceChildren();
  part("controls").hidden = true;
  part("sign-in").hidden = false;
  part("refusal").textContent = refusal;
  part(part("access").value ? "secret" : "access").focus();
}

function showSilence(what) {
  const since = answeredAt ? ` What follows is from ${clock(answeredAt)}.` : "";
  alarm(`This node ${what}.${since} Any other node has this page too.`);
  part("sections").classList.add("stale");
}

function showOverview(overview, zone) {
  const { node, tenant, catalog, zones } = overview;
  answeredAt = Date.now();
  document.title = `Headrace: ${node.id}`;
  part("sign-in").hidden = true;
  part("controls").hidden = false;
  part("sign-out").hidden = !key;
  part("sign-out").textContent = `Sign out ${tenant.name}`;
  part("where").textContent = `from node ${node.id} in ${node.zone}, at ${clock(answeredAt)}`;
  const names = [...new Set(["", zone, ...zones.rows.map((one) => one.name)])].sort();
  show(part("zone"), names.map((name) => html("option", { value: name }, name || "all")));
  if (part("zone").value !== zone) part("zone").value = zone;
  alarm(
    !catalog.up &&
      "The catalog does not answer this node. Reads go on, and the other nodes are as it last " +
        `knew them. ${catalog.problem ?? ""}`,
  );
  part("sections").classList.remove("stale");
  show(part("sections"), sections(overview, zone));
}

// The node refuses a signature that is far from its own time, so one made before we knew that is
// made again.
async function ask(target, signal) {
  for (let isFirst = true; ; isFirst = false) {
    const headers = key ? { authorization: authorization(key, target, Date.now() + skewMs) } : {};
    const answer = await fetch(location.origin + target, { headers, signal });
    const usedMs = skewMs;
    skewMs = Date.parse(answer.headers.get("date")) - Date.now() || 0;
    const body = await answer.json();
    const wasSkewed = key && answer.status === 401 && Math.abs(skewMs - usedMs) > 60000;
    if (!isFirst || !wasSkewed) return { status: answer.status, body };
  }
}

async function refresh() {
  current?.abort();
  const round = (current = new AbortController());
  const zone = part("zone").value;
  const target = `/v1/overview?${new URLSearchParams({ zone, span: part("span").value })}`;
  const timers = [
    setTimeout(() => current === round && showSilence("does not answer"), LATE_MS),
    setTimeout(() => round.abort(), GIVE_UP_MS),
  ];
  const answer = await ask(target, round.signal).catch(() => null);
  timers.forEach(clearTimeout);
  if (current !== round) return;
  if (answer?.status === 401) {
    showSignIn(key ? `Refused: ${answer.body.error}.` : "");
    return;
  }
  const isGood = answer?.status === 200;
  const pauseMs = isGood ? 1000 * answer.body.refresh_seconds : RETRY_MS;
  setTimeout(() => current === round && !document.hidden && refresh(), pauseMs);
  if (isGood) showOverview(answer.body, zone);
  else showSilence(answer ? `fails: ${answer.body.error}` : "does not answer");
}

part("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keep(overviewKey(part("access").value.trim(), part("secret").value));
  part("secret").value = part("refusal").textContent = "";
  refresh();
});
part("sign-out").addEventListener("click", () => showSignIn(""));
for (const id of ["zone", "span"]) part(id).addEventListener("change", refresh);
document.addEventListener("visibilitychange", () => current && !document.hidden && refresh());
refresh();
