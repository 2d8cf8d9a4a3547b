// The report's data, and pure functions of it. Users' text only ever reaches the page as text nodes.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const MILD_MARKS = ["skipped", "xfailed", "xpassed", "shrank", "new"];

function runningSum(differences, divisor = 1) {
  let sum = 0;
  return differences.map((difference) => (sum += difference) / divisor);
}

for (const gpu of report.gpus) {
  gpu.times = runningSum(gpu.times, report.ticks);
  gpu.workTimes = runningSum(gpu.workTimes, report.ticks);
  gpu.jobLoad ??= gpu.load;
  for (const layer of gpu.layers) layer.mib = runningSum(layer.mib);
  gpu.used = gpu.times.map((_, i) => gpu.layers.reduce((sum, layer) => sum + layer.mib[i], 0));
}

const bandsBySource = report.sources.map(() => []);
report.rows.forEach((row, place) => {
  row.place = place;
  row.marks ??= [];
  row.bad = row.marks.some((mark) => !MILD_MARKS.includes(mark));
  row.bands = [];
  for (const [source, steps] of Object.entries(row.windows ?? {})) {
    const times = runningSum(steps, report.ticks);
    for (let i = 0; i < times.length; i += 2) {
      const band = { row, source: Number(source), start: times[i], end: times[i + 1] };
      row.bands.push(band);
      if (row.kind !== "run") bandsBySource[source].push(band);
    }
  }
});

/** Bands in lanes, so that none overlaps another and a nested one lies below its parent. */
function intoLanes(bands) {
  const lanes = [];
  for (const band of bands.sort((a, b) => a.start - b.start || b.end - a.end)) {
    const lane = lanes.find((lane) => lane.at(-1).end <= band.start);
    if (lane) lane.push(band);
    else lanes.push([band]);
  }
  return lanes;
}
const lanesBySource = bandsBySource.map(intoLanes);

/** The index of the last of `times` that is not after `time`, or -1. */
function indexAt(times, time) {
  let low = 0;
  let high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/**
 * The steps of a curve that lie in view, as {start, end, first, last} with the indices that each stands for.
 * Steps narrower than `grain` are gathered into one of that width, so that a spike can be seen.
 */
function stepsIn(times, [from, to], grain) {
  const steps = [];
  let start = Math.max(from, times[0]);
  let first = Math.max(0, indexAt(times, from));
  while (first < times.length - 1 && start < to) {
    const wide = times[first + 1] - start >= grain;
    const last = wide ? first : Math.min(indexAt(times, start + grain), times.length - 2);
    const end = wide ? times[first + 1] : start + grain;
    steps.push({ start, end: Math.min(end, to), first, last });
    first = Math.max(first, indexAt(times, end));
    start = end;
  }
  return steps;
}

/** The index of a step's highest reading, or null if it has none. */
function fullest(gpu, { first, last }) {
  let best = null;
  for (let i = first; i <= last; i++) {
    if (!(i in gpu.gaps) && (best === null || gpu.used[i] > gpu.used[best])) best = i;
  }
  return best;
}

/** The time-weighted mean of a step's known values, or null if it has none. */
function meanOver(times, values, { start, end, first, last }) {
  let sum = 0;
  let seconds = 0;
  for (let i = first; i <= last; i++) {
    if (values[i] === null) continue;
    const weight = Math.max(1e-9, Math.min(end, times[i + 1]) - Math.max(start, times[i]));
    sum += values[i] * weight;
    seconds += weight;
  }
  return seconds ? sum / seconds : null;
}

function formatMiB(mib) {
  return mib >= 1023.5 ? `${(mib / 1024).toFixed(2)} GiB` : `${Math.round(mib)} MiB`;
}

/** A moment of the run, with as many digits as tell it from one `step` seconds away. */
function formatTime(time, step) {
  const digits = Math.min(4, Math.max(0, Math.ceil(-Math.log10(step) - 1e-9)));
  const seconds = Number(time.toFixed(digits));
  if (report.extent[1] < 120) return `${seconds.toFixed(digits)} s`;
  const rest = (seconds % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  const minutes = Math.floor(seconds / 60);
  if (report.extent[1] < 3600) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

/** The first round step that is at least `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].find((factor) => factor * power >= least) * power;
}

function timeTicks([from, to], count) {
  const least = (to - from) / count;
  const clock = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
  const step = least <= 10 ? roundStep(least) : (clock.find((each) => each >= least) ?? 86400 * roundStep(least / 86400));
  const values = [];
  for (let n = Math.ceil(from / step); n * step <= to; n++) values.push(n * step);
  return { tickvals: values, ticktext: values.map((value) => formatTime(value, step)) };
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function chip(text, pressed, onToggle, className = "") {
  const button = element("button", className, text);
  button.setAttribute("aria-pressed", pressed);
  button.onclick = () => {
    button.setAttribute("aria-pressed", (pressed = !pressed));
    onToggle(pressed);
  };
  return button;
}
