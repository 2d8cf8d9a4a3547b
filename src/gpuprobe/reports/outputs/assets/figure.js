// One GPU's memory, load and power in the present view, as a Plotly figure.
"use strict";

const MARGIN = { l: 66, r: 12, t: 6, b: 22 };
const GRAIN_PIXELS = 1.2;
const LAYER_COLOURS = {
  ours: ["#3b76d9", "#7a5ad6", "#22a3c4", "#d467b0", "#1f4796", "#8fb4f2", "#b79bec", "#0f6f86", "#6c7fb8"],
  hold: ["#e3a32b"],
  neighbour: ["#98a1b0", "#6f7888", "#b9c0cb", "#858078"],
  unattributed: ["#a58fb8"],
};
const HATCHES = { hold: "/", unattributed: "x" };
const LOAD_COLOUR = "#2a9d78";
const GPU_LOAD_COLOUR = "#98a1b0";
const POWER_COLOUR = "#d9773b";

const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);

const TOP_WATTS = 100 * Math.max(1, Math.ceil(largest(report.gpus.map((gpu) => largest(gpu.power))) / 100));

// A process has one colour on all its GPUs, and none that another has on any of them.
for (const layer of report.gpus.flatMap((gpu) => gpu.layers)) {
  const same = (other) => other.kind === layer.kind && other.name === layer.name;
  const beside = report.gpus.filter((gpu) => gpu.layers.some(same)).flatMap((gpu) => gpu.layers);
  const palette = LAYER_COLOURS[layer.kind];
  layer.colour =
    beside.find((other) => same(other) && other.colour)?.colour ??
    palette.find((colour) => !beside.some((other) => other.colour === colour)) ??
    palette.at(-1);
}

/** Closed shapes between `low` and `high` over the steps. They break where `high` is null. */
function shapes(steps, low, high) {
  const x = [];
  const y = [];
  let run = [];
  const close = () => {
    if (!run.length) return;
    for (const i of run) x.push(steps[i].start, steps[i].end), y.push(high[i], high[i]);
    for (const i of run.reverse()) x.push(steps[i].end, steps[i].start), y.push(low[i], low[i]);
    x.push(null), y.push(null);
    run = [];
  };
  steps.forEach((_, i) => (high[i] === null ? close() : run.push(i)));
  close();
  return { x, y, mode: "none", fill: "toself" };
}

function stepLine(steps, values, colour) {
  return {
    x: steps.flatMap((step) => [step.start, step.end]),
    y: values.flatMap((value) => [value, value]),
    mode: "lines",
    line: { color: colour, width: 1.25, simplify: false },
  };
}

function memoryTraces(gpu, steps, picks) {
  let floor = picks.map(() => 0);
  return gpu.layers.map((layer) => {
    const low = floor;
    floor = picks.map((pick, i) => low[i] + (pick === null ? 0 : layer.mib[pick]));
    const hatch = { shape: HATCHES[layer.kind] ?? "", bgcolor: `${layer.colour}88`, fgcolor: layer.colour, size: 7 };
    const high = floor.map((top, i) => (top > low[i] ? top : null));
    return { ...shapes(steps, low, high), meta: layer.kind, fillcolor: layer.colour, fillpattern: hatch };
  });
}

/** The stretches of the view that no known step covers. */
function unknownStretches([from, to], steps, values) {
  const stretches = [];
  let start = from;
  steps.forEach((step, i) => {
    if (values[i] === null) return;
    if (step.start > start) stretches.push({ start, end: step.start });
    start = step.end;
  });
  return start < to ? [...stretches, { start, end: to }] : stretches;
}

function gapTrace(stretches, top, yaxis) {
  return {
    x: stretches.flatMap(({ start, end }) => [start, start, end, end, null]),
    y: stretches.flatMap(() => [0, top, top, 0, null]),
    mode: "none",
    fill: "toself",
    fillpattern: { shape: "\\", bgcolor: "#8881", fgcolor: "#8886", size: 8, solidity: 0.12 },
    meta: "gap",
    yaxis,
  };
}

function memoryTicks(top, count) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(top / count)));
  const values = Array.from({ length: Math.floor(top / step) + 1 }, (_, n) => n * step);
  const text = (mib) => (step >= 512 ? `${mib / 1024} GiB` : `${mib} MiB`);
  return { tickvals: values, ticktext: values.map((mib) => (mib ? text(mib) : "0")) };
}

/** The traces and layout, and `at(time)`, which gives what is drawn there. */
function gpuFigure(gpu, { view, fit, chosen, highest }, width, compact) {
  const grain = ((view[1] - view[0]) * GRAIN_PIXELS) / (width - MARGIN.l - MARGIN.r);
  const steps = stepsIn(gpu.times, view, grain);
  const picks = steps.map((step) => fullest(gpu, step));
  const work = stepsIn(gpu.workTimes, view, grain);
  const [load, jobLoad, power] = [gpu.load, gpu.jobLoad, gpu.power].map((values) =>
    work.map((step) => meanOver(gpu.workTimes, values, step)),
  );
  const top = gpu.mib && !(fit && highest) ? gpu.mib * 1.03 : Math.max(4, highest * 1.12);

  const zeros = work.map(() => 0);
  const gaps = [
    [unknownStretches(view, steps, picks), top, "y", "no reading"],
    [unknownStretches(view, work, load), 100, "y2", "load is unknown"],
    [unknownStretches(view, work, power), TOP_WATTS, "y3", "power is unknown"],
  ];
  const traces = [
    ...gaps.map(([stretches, height, axis]) => gapTrace(stretches, height, axis)),
    ...memoryTraces(gpu, steps, picks),
    { ...shapes(work, zeros, load), fillcolor: `${GPU_LOAD_COLOUR}77`, yaxis: "y2" },
    { ...shapes(work, zeros, jobLoad), fillcolor: `${LOAD_COLOUR}bb`, yaxis: "y2" },
    { ...stepLine(work, jobLoad, LOAD_COLOUR), meta: "load", yaxis: "y2" },
    { ...stepLine(work, power, POWER_COLOUR), meta: "power", yaxis: "y3" },
  ].map((trace) => ({ type: "scatter", line: { simplify: false }, ...trace }));

  const [memoryHeight, stripHeight, space] = compact ? [96, 26, 12] : [170, 42, 14];
  const inner = memoryHeight + 2 * (stripHeight + space);
  const [faint, line, accent] = ["--faint", "--line", "--accent"].map(themeColour);
  const axis = (from, height, range, ticks) => ({
    domain: [from / inner, Math.min(1, (from + height) / inner)],
    range,
    fixedrange: true,
    gridcolor: line,
    zerolinecolor: line,
    ticklabelstandoff: 5,
    ...ticks,
  });
  const note = (text, place) => ({ text, showarrow: false, font: { color: faint }, ...place });
  const annotations = gaps.flatMap(([stretches, height, yref, text]) =>
    stretches
      .filter(({ start, end }) => end - start > grain * 95)
      .map(({ start, end }) => note(text, { x: (start + end) / 2, y: height / 2, yref, bgcolor: themeColour("--panel") })),
  );
  for (const [text, yref] of [["load", "y2 domain"], ["power", "y3 domain"]]) {
    annotations.push(note(text, { xref: "paper", x: 0, xanchor: "right", xshift: -4, yref, y: 0, yanchor: "bottom", yshift: -3 }));
  }
  const marks = (chosen?.bands ?? [])
    .filter((band) => band.end > view[0] && band.start < view[1] && band.end - band.start > grain)
    .filter((band) => gpu.sources.includes(band.source))
    .slice(0, 100)
    .map((band) => ({
      type: "rect", x0: band.start, x1: band.end, yref: "paper", y0: 0, y1: 1,
      fillcolor: `${accent}10`, line: { color: accent, width: 1, dash: "dot" },
    }));
  if (gpu.mib && gpu.mib <= top) {
    marks.push({
      type: "line", xref: "paper", x0: 0, x1: 1, y0: gpu.mib, y1: gpu.mib,
      line: { color: faint, width: 1, dash: "dash" },
    });
    annotations.push(note(`GPU size ${formatMiB(gpu.mib)}`, { xref: "paper", x: 1, y: gpu.mib, yanchor: "top" }));
  }
  const layout = {
    width,
    height: inner + MARGIN.t + MARGIN.b,
    margin: { ...MARGIN, autoexpand: false },
    showlegend: false,
    hovermode: false,
    paper_bgcolor: "#0000",
    plot_bgcolor: "#0000",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: faint },
    xaxis: { range: [...view], anchor: "y3", gridcolor: line, zeroline: false, ...timeTicks(view, width / 110) },
    yaxis: axis(2 * (stripHeight + space), memoryHeight, [0, top], memoryTicks(top, compact ? 3.5 : 5.5)),
    yaxis2: axis(stripHeight + space, stripHeight, [0, 104], { tickvals: [100], ticktext: ["100%"] }),
    yaxis3: axis(0, stripHeight, [0, TOP_WATTS * 1.04], { tickvals: [TOP_WATTS], ticktext: [largest(gpu.power) ? `${TOP_WATTS} W` : ""] }),
    shapes: marks,
    annotations,
  };

  function at(time) {
    const covering = ({ start, end }) => start <= time && time <= end;
    const [step, tick] = [steps.findIndex(covering), work.findIndex(covering)];
    return {
      pick: picks[step] ?? null,
      reason: gpu.gaps[steps[step]?.first ?? indexAt(gpu.times, time)],
      load: load[tick] ?? null,
      jobLoad: jobLoad[tick] ?? null,
      power: power[tick] ?? null,
    };
  }
  return { traces, layout, at };
}
