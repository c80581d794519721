// The overview, as tiles and tables.

// As for `headrace report`.
const STALLING = 0.05;
// A loader reports each second.
const SILENT_SECONDS = 10;

const TONES = {
  good: ["up", "ready", "done", "healthy"],
  busy: ["running", "waiting", "starting", "moving"],
  warn: ["draining", "partial", "stalling", "degraded"],
  bad: ["dead", "stalled", "silent", "failed", "unknown"],
};

function state(word) {
  const tone = Object.keys(TONES).find((key) => TONES[key].includes(word)) ?? "quiet";
  return toned(`state ${tone}`, word);
}

const figure = (head, cell, help) => ({ head, cell, help, isFigure: true });
const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0);
const section = (id, title, ...parts) => html("section", { id }, html("h2", {}, title), parts);
const unknown = () => note("Not known while the catalog is out of reach.");
const leftOut = (shown, all, which) =>
  shown < all && note(`Showing ${count(shown)} of ${count(all)}, ${which}`);

function jobState(job) {
  if (job.silent_seconds > SILENT_SECONDS) return "silent";
  if (job.stall_ratio === undefined) return "starting";
  if (job.stall_ratio >= STALLING) return "stalling";
  return job.steps_per_second > 0 ? "running" : "idle";
}

// The first of the [tone, number, word] that are not 0, or else the last.
function remark(...choices) {
  const [tone, number, word] = choices.find(([, many]) => many > 0) ?? choices.at(-1);
  return toned(tone, number > 0 ? `${count(number)} ${word}` : word);
}

function tiles({ catalog, nodes: { sum }, history, jobs, intents: { states }, pools }, zone) {
  const tile = (label, value, below) =>
    html("div", { class: "tile" }, label, html("b", {}, value), below);
  const known = (label, make) => tile(label, ...(catalog.up ? make() : [NONE, "not known"]));
  const where = zone ? ` in ${zone}` : "";
  const traffic = (key) => total(history.map((point) => point[key]));
  const jobsThat = (word) => jobs.filter((job) => jobState(job) === word).length;
  return html(
    "div",
    { class: "tiles", id: "tiles" },
    known(`Nodes${where}`, () => [
      count(sum.up + sum.draining),
      remark(["bad", sum.dead, "dead"], ["warn", sum.draining, "draining"], ["good", 0, "all up"]),
    ]),
    known(`Cache${where}`, () => [
      percent(share(sum.cached_bytes, sum.capacity_bytes)),
      `${size(sum.cached_bytes)} of ${size(sum.capacity_bytes)}`,
    ]),
    tile(
      `Hit rate${where}`,
      percent(share(traffic("hit_bytes"), traffic("served_bytes"))),
      `of ${size(traffic("served_bytes"))} in ${duration(traffic("seconds"))}`,
    ),
    known("Jobs", () => [
      count(jobs.length),
      remark(
        ["bad", jobsThat("silent"), "silent"],
        ["warn", jobsThat("stalling"), "stalling"],
        ["busy", jobsThat("starting"), "starting"],
        ["good", 0, "none stalling"],
      ),
    ]),
    known("Live intents", () => [
      count(total(Object.values(states))),
      remark(
        ["bad", states.stalled, "stalled"],
        ["warn", states.partial, "partial"],
        ["good", 0, "none stalled"],
      ),
    ]),
    pools?.total > 0 &&
      known("Pools", () => [
        count(pools.total),
        remark(["bad", pools.troubled, "in trouble"], ["good", 0, "none in trouble"]),
      ]),
  );
}

function jobsSection({ jobs }) {
  const or = (value, format) => (value === undefined ? NONE : format(value));
  const stalls = (ratio) => bar(ratio, percent(ratio), ratio >= STALLING ? "warn" : "good");
  const step = (job) => or(job.step, count) + (job.end_step ? ` of ${count(job.end_step)}` : "");
  const columns = [
    { head: "Recipe", cell: (job) => named(job.recipe) },
    { head: "Tenant", cell: (job) => named(job.tenant) },
    { head: "State", cell: (job) => state(jobState(job)) },
    { head: "Host", cell: (job) => named(job.host), help: "Of rank 0" },
    { head: "Zone", cell: (job) => named(job.zones.join(", ")) },
    { head: "Intent", cell: (job) => named(job.intent) },
    figure("Ranks", (job) => or(job.ranks, count)),
    figure("Step", step),
    figure("Steps/s", (job) => or(job.steps_per_second, brief), "In the last 30 s"),
    {
      head: "Stalls",
      cell: (job) => or(job.stall_ratio, stalls),
      help: "The share of the last 30 s in which rank 0 waited for batches",
    },
    figure("In all", (job) => or(job.stall_seconds, duration), "Stalled since its first batch"),
  ];
  const silence = (job) => [
    jobState(job) === "silent" && `It has not reported for ${duration(job.silent_seconds)}.`,
  ];
  if (!jobs) return section("jobs", "Jobs", unknown());
  const none = note("No loader is reading through the nodes.");
  return section("jobs", "Jobs", jobs.length ? table(columns, jobs, silence) : none);
}

function progress(intent) {
  if (intent.kind === "plan") return intent.running === false ? NONE : `step ${count(intent.step)}`;
  const done = share(intent.done_bytes, intent.total_bytes);
  return done === null ? NONE : bar(done, `${percent(done)} of ${size(intent.total_bytes)}`);
}

// What is unread is waste only once the intent has ended. A durable copy is not made to be read.
function waste(intent) {
  if (intent.destination || intent.replication) return NONE;
  const unread = Math.max(intent.moved_bytes - intent.read_bytes, 0);
  if (unread === 0) return NONE;
  if (intent.ended_at === null) return toned("quiet", `${size(unread)} unread`);
  return toned("warn", `${size(unread)} wasted`);
}

function intentsSection({ intents: { live, ended, states } }) {
  if (!live) return section("intents", "Intents", unknown());
  const columns = [
    { head: "Id", cell: (intent) => named(intent.id) },
    { head: "Tenant", cell: (intent) => named(intent.tenant) },
    { head: "State", cell: (intent) => state(intent.state) },
    { head: "Kind", cell: (intent) => intent.kind },
    { head: "Place", cell: (intent) => named(intent.place) },
    { head: "Zones", cell: (intent) => named(intent.zones?.join(", ")) },
    { head: "Progress", cell: progress },
    figure("Moved", (intent) => size(intent.moved_bytes), "Fetched or written for it"),
    figure("Read", (intent) => size(intent.read_bytes), "Held for it, and later read"),
    figure("Waste", waste, "Moved, less what was read"),
  ];
  const rank = (intent) => ({ stalled: 0, partial: 1, ready: 3 })[intent.state] ?? 2;
  const rows = [
    ...[...live].sort((a, b) => rank(a) - rank(b) || b.created_at - a.created_at),
    ...[...ended].sort((a, b) => b.ended_at - a.ended_at),
  ];
  return section(
    "intents",
    "Intents",
    rows.length ? table(columns, rows, (intent) => [intent.problem]) : note("There are none."),
    leftOut(
      live.length,
      total(Object.values(states)),
      "those in trouble or under way first, and the last to end. “headrace intents” lists all.",
    ),
  );
}

// Without the catalog a node knows only its own figures.
function cacheColumns(isKnown) {
  const fill = (row) => {
    const ratio = share(row.cached_bytes, row.capacity_bytes);
    return bar(ratio, `${size(row.cached_bytes)} of ${size(row.capacity_bytes)}`);
  };
  const help = "Since the living nodes started";
  return [
    { head: "Cache", cell: fill },
    figure("Served", (row) => size(row.served_bytes), help),
    figure("Hits", (row) => percent(share(row.hit_bytes, row.served_bytes)), help),
    figure("From origins", (row) => size(row.origin_bytes), help),
    figure("From zones", (row) => size(row.cross_zone_bytes), help),
  ].map((column) => ({
    ...column,
    cell: (row) => (isKnown && row.capacity_bytes > 0 ? column.cell(row) : NONE),
  }));
}

function zonesSection({ zones, catalog }) {
  const nodes = (zone) => [
    `${count(zone.up)} up`,
    zone.draining > 0 && toned("warn", `, ${count(zone.draining)} draining`),
    zone.dead > 0 && toned("bad", `, ${count(zone.dead)} dead`),
  ];
  const columns = [
    { head: "Zone", cell: (zone) => named(zone.name) },
    { head: "Nodes", cell: nodes },
    ...cacheColumns(catalog.up),
  ];
  return section(
    "zones",
    "Zones",
    table(columns, zones.rows),
    leftOut(zones.rows.length, zones.total, "those with dead nodes first."),
  );
}

function nodesSection({ nodes }, zone) {
  const columns = [
    { head: "Id", cell: (node) => named(node.id) },
    { head: "Zone", cell: (node) => named(node.zone) },
    { head: "State", cell: (node) => state(node.state) },
    { head: "URL", cell: (node) => named(node.url) },
    ...cacheColumns(true),
  ];
  return section(
    "nodes",
    zone ? `Nodes in ${zone}` : "Nodes",
    table(columns, nodes.rows),
    leftOut(nodes.rows.length, nodes.total, "the dead first. “headrace status” lists all."),
  );
}

function poolsSection({ pools }) {
  if (pools === undefined) return null;
  if (pools === null) return section("pools", "Pools", note("Being examined."));
  if (pools.problem) return section("pools", "Pools", note(`Not known: ${pools.problem}`));
  if (pools.total === 0) return section("pools", "Pools", note("There are no volumes."));
  const known = (cell) => (pool) => (pool.problem ? NONE : cell(pool));
  const objects = (key, tone) =>
    known((pool) => toned(pool[key] ? tone : "quiet", count(pool[key])));
  const members = (pool) =>
    toned(pool.down.length ? "bad" : "", `${count(pool.members_up)} of ${count(pool.members)} up`);
  const columns = [
    { head: "Volume", cell: (pool) => named(pool.volume) },
    { head: "Pool", cell: (pool) => named(pool.name) },
    { head: "Health", cell: (pool) => state(pool.health) },
    { head: "Scheme", cell: known((pool) => pool.scheme) },
    { head: "Members", cell: known(members) },
    figure("Data", known((pool) => size(pool.bytes))),
    figure("Stored", known((pool) => size(pool.stored_bytes)), "With copies and parity"),
    figure("Objects", objects("objects", "")),
    figure("Unreadable", objects("unreadable", "bad")),
    figure("Degraded", objects("degraded", "warn")),
    figure("To move", objects("misplaced", "busy")),
  ];
  const problems = (pool) => [
    pool.problem,
    ...(pool.down ?? []).map((member) => `${member.place} is down: ${member.problem}`),
  ];
  return section(
    "pools",
    "Pools",
    table(columns, pools.rows, problems),
    leftOut(pools.rows.length, pools.total, "those in trouble first."),
    note(`Examined ${duration(pools.age_seconds)} ago.`),
  );
}

function sections(overview, zone) {
  const parts = [jobsSection, intentsSection, zonesSection, nodesSection, poolsSection];
  const tables = parts.map((part) => part(overview, zone)).filter(Boolean);
  return [tiles(overview, zone), plots(overview.history), ...tables];
}

