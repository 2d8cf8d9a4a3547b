// The view that the charts and the table share, and the controls that change it.
"use strict";

const SHORTEST_VIEW = 0.002;
const WHOLE = [report.extent[0], Math.max(report.extent[1], report.extent[0] + SHORTEST_VIEW)];
const LONGEST_VIEW = WHOLE[1] - WHOLE[0];
const byId = (id) => document.getElementById(id);

const state = {
  view: WHOLE,
  chosen: null,
  // The most MiB in view on any GPU, so that fitted axes can still be compared.
  highest: 0,
  // Against the GPU's size, a small job would be a flat line.
  fit: report.gpus.every((gpu) => largest(gpu.used) < 0.15 * gpu.mib),

  zoom(from, to) {
    const length = Math.min(LONGEST_VIEW, Math.max(SHORTEST_VIEW, to - from));
    const start = Math.max(WHOLE[0], Math.min((from + to - length) / 2, WHOLE[1] - length));
    this.view = [start, start + length];
    drawSoon();
  },

  /** Zoom to a row, or to one `band` of it. Of a fixture, that is the set-up: its teardown comes long after. */
  choose(row, band) {
    this.chosen = row;
    table.markChosen();
    if (!row) return this.zoom(...WHOLE);
    const bands = band ? [band] : row.kind === "fixture" ? row.bands.slice(0, 1) : row.bands;
    const from = bands.reduce((least, each) => Math.min(least, each.start), Infinity);
    const to = largest(bands.map((each) => each.end));
    this.zoom(from - (to - from) / 8, to + (to - from) / 8);
    if (band) return;
    const panel = panels[row.gpu]?.gpu.shown ? panels[row.gpu] : panels.find((each) => each.gpu.shown);
    panel?.node.scrollIntoView({ block: "nearest" });
  },

  point(time) {
    for (const panel of panels) panel.point(time);
  },
};

const panels = report.gpus.map((gpu) => new Panel(gpu, state));
const table = new Table(state);
let drawing = 0;

function drawSoon() {
  cancelAnimationFrame(drawing);
  drawing = requestAnimationFrame(draw);
}

function draw() {
  const shown = panels.filter((panel) => panel.gpu.shown);
  const [from, to] = state.view;
  const whole = to - from >= LONGEST_VIEW * (1 - 1e-9);
  for (const panel of panels) panel.node.hidden = !panel.gpu.shown;
  byId("gpus").classList.toggle("many", shown.length > 1);
  const inView = ({ gpu }) => gpu.used.slice(Math.max(0, indexAt(gpu.times, from)), indexAt(gpu.times, to) + 1);
  state.highest = largest(shown.flatMap(inView));
  for (const panel of shown) panel.draw(shown.length > 2);
  const range = state.view.map((time) => formatTime(time, (to - from) / 100)).join(" to ");
  byId("view").textContent = [whole ? "whole run" : range, state.chosen?.name].filter(Boolean).join(" · ");
  byId("zoom-out").disabled = whole;
  byId("reset").disabled = whole && !state.chosen;
}

byId("gpus").append(...panels.map((panel) => panel.node));
if (!panels.length) {
  byId("gpus").append(element("p", "", "There is no timeline, since no GPU was read."));
  byId("chart-help").hidden = true;
}
if (panels.length > 1) {
  for (const gpu of report.gpus) {
    const toggle = (pressed) => {
      gpu.shown = pressed;
      drawSoon();
    };
    byId("gpu-chips").append(chip(gpu.label, gpu.shown, toggle));
  }
}
if (report.resolution > 0.2) {
  byId("resolution").textContent =
    `In each ${report.resolution.toFixed(1)} s, this page keeps memory's highs and lows, and the mean load and power.`;
}
byId("fit").checked = state.fit;
byId("fit").onchange = (event) => {
  state.fit = event.target.checked;
  drawSoon();
};
byId("reset").onclick = () => state.choose(null);
byId("zoom-out").onclick = () => {
  const [from, to] = state.view;
  state.zoom(from - (to - from), to + (to - from));
};
new ResizeObserver(drawSoon).observe(byId("gpus"));
matchMedia("(prefers-color-scheme: dark)").onchange = drawSoon;
draw();
