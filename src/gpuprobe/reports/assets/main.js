// The view that the charts and the table share, and the controls that change it.
"use strict";

const SHORTEST_VIEW = 0.002;
const WHOLE = [report.extent[0], Math.max(report.extent[1], report.extent[0] + SHORTEST_VIEW)];
const LONGEST_VIEW = WHOLE[1] - WHOLE[0];
const byId = (id) => document.getElementById(id);

const state = {
  view: WHOLE,
  chosen: null,
  // The most MiB in view on any card, so that fitted axes can still be compared.
  highest: 0,
  // Against the card's size, a small job would be a flat line.
  fit: report.cards.every((card) => largest(card.used) < 0.15 * card.mib),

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
    const panel = panels[row.card]?.card.shown ? panels[row.card] : panels.find((each) => each.card.shown);
    panel?.node.scrollIntoView({ block: "nearest" });
  },

  point(time) {
    for (const panel of panels) panel.point(time);
  },
};

const panels = report.cards.map((card) => new Panel(card, state));
const table = new Table(state);
let drawing = 0;

function drawSoon() {
  cancelAnimationFrame(drawing);
  drawing = requestAnimationFrame(draw);
}

function draw() {
  const shown = panels.filter((panel) => panel.card.shown);
  const [from, to] = state.view;
  const whole = to - from >= LONGEST_VIEW * (1 - 1e-9);
  for (const panel of panels) panel.node.hidden = !panel.card.shown;
  byId("cards").classList.toggle("many", shown.length > 1);
  const inView = ({ card }) => card.used.slice(Math.max(0, indexAt(card.times, from)), indexAt(card.times, to) + 1);
  state.highest = largest(shown.flatMap(inView));
  for (const panel of shown) panel.draw(shown.length > 2);
  const range = state.view.map((time) => formatTime(time, (to - from) / 100)).join(" to ");
  byId("view").textContent = [whole ? "whole run" : range, state.chosen?.name].filter(Boolean).join(" · ");
  byId("zoom-out").disabled = whole;
  byId("reset").disabled = whole && !state.chosen;
}

byId("cards").append(...panels.map((panel) => panel.node));
if (!panels.length) {
  byId("cards").append(element("p", "", "There is no timeline, since no card was read."));
  byId("chart-help").hidden = true;
}
if (panels.length > 1) {
  for (const card of report.cards) {
    const toggle = (pressed) => {
      card.shown = pressed;
      drawSoon();
    };
    byId("card-chips").append(chip(card.label, card.shown, toggle));
  }
}
if (report.interval > 0.2) {
  byId("resolution").textContent =
    `In each ${report.interval.toFixed(1)} s, this page keeps memory's highs and lows, and the mean load and power.`;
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
new ResizeObserver(drawSoon).observe(byId("cards"));
matchMedia("(prefers-color-scheme: dark)").onchange = drawSoon;
draw();
