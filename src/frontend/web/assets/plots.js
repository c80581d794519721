// The history's points as lines over time. A stretch with no readings stays blank.

const FRAME = { width: 380, height: 124, left: 62, right: 376, top: 10, bottom: 104 };

// Runs of [age, value] with no gap in them.
function runsOf(points, valueOf) {
  const runs = [];
  let lastAge = null;
  for (const point of points) {
    const value = valueOf(point);
    const start = point.age_seconds + point.seconds;
    if (value !== null) {
      if (lastAge === null || lastAge - start > 0.5) runs.push([[start, value]]);
      runs.at(-1).push([point.age_seconds, value]);
    }
    lastAge = value === null ? null : point.age_seconds;
  }
  return runs;
}

// Each of `series` has a `name`, and a `valueOf` a point or null. With no `most`, the axis ends at
// a power of two.
function plot({ title, points, series, format, most }) {
  const { width, height, left, right, top, bottom } = FRAME;
  const lines = series.map((one) => runsOf(points, one.valueOf));
  const highest = Math.max(1024, ...lines.flat(2).map(([, value]) => value));
  const ceiling = most ?? 2 ** Math.ceil(Math.log2(highest));
  const oldest = Math.max(60, points.length ? points[0].age_seconds + points[0].seconds : 0);
  const x = (age) => (right - (age / oldest) * (right - left)).toFixed(1);
  const y = (value) => (bottom - (value / ceiling) * (bottom - top)).toFixed(1);

  const levels = [0, ceiling / 2, ceiling].map((value) => [
    svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 6, y: y(value), dy: 3.5, "text-anchor": "end" }, format(value)),
  ]);
  const times = Object.entries({ start: oldest, middle: oldest / 2, end: 0 }).map(([anchor, age]) =>
    svg("text", { x: x(age), y: height - 5, "text-anchor": anchor }, clock(Date.now() - 1e3 * age)),
  );
  const tones = ["first", "second"];
  const paths = lines.map((runs, i) => {
    const along = (run) => run.map(([age, value]) => `${x(age)} ${y(value)}`).join("L");
    const under = (run) => `M${x(run[0][0])} ${bottom}L${along(run)}V${bottom}Z`;
    return [
      svg("path", { class: `area ${tones[i]}`, d: runs.map(under).join("") }),
      svg("path", { class: `line ${tones[i]}`, d: runs.map((run) => `M${along(run)}`).join("") }),
    ];
  });
  const legend = series.map((one, i) => {
    const latest = points.length ? one.valueOf(points.at(-1)) : null;
    return toned(tones[i], `${one.name} ${latest === null ? NONE : format(latest)}`);
  });
  const frame = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title };
  return html(
    "figure",
    {},
    html("figcaption", {}, title, legend),
    svg("svg", frame, levels, times, paths),
  );
}

function plots(points) {
  const ratio = (title, part, whole) => {
    const series = [{ name: "latest", valueOf: (point) => share(point[part], point[whole]) }];
    return plot({ title, points, series, format: percent, most: 1 });
  };
  const rate = (name, key) => ({ name, valueOf: (point) => point[key] / (point.seconds || 1) });
  return html(
    "div",
    { class: "plots", id: "plots" },
    ratio("Cache fill", "cached_bytes", "capacity_bytes"),
    ratio("Hit rate", "hit_bytes", "served_bytes"),
    plot({
      title: "Traffic",
      points,
      series: [rate("served", "served_bytes"), rate("from origins", "origin_bytes")],
      format: (bytes) => `${size(bytes)}/s`,
    }),
  );
}

