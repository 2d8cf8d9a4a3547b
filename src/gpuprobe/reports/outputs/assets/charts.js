// The GPUs' panels: legends, bands, tooltips and zooming.
"use strict";

const MAX_LANES = 4;
const CROWD_PIXELS = 4;
const BAND_HUES = [185, 220, 150, 275, 45, 100, 245];
const PLOT_CONFIG = { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false };
const tooltip = document.getElementById("tooltip");

function swatch(colour, text) {
  const box = element("i", "swatch");
  box.style.background = colour;
  return element("span", "", box, text);
}

const layerName = (layer) => (layer.kind === "neighbour" && /pid \d/.test(layer.name) ? `neighbour ${layer.name}` : layer.name);
const pair = (label, value) => element("div", "", element("span", "", label), element("span", "", value));

function showTooltip(event, lines) {
  tooltip.replaceChildren(...lines);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = event.clientX + 16 + width < innerWidth ? event.clientX + 16 : event.clientX - 16 - width;
  tooltip.style.left = `${Math.max(0, left)}px`;
  tooltip.style.top = `${Math.max(0, Math.min(event.clientY + 12, innerHeight - height - 4))}px`;
}

function rowLines(row) {
  return [
    element("b", "", row.name),
    ...report.columns.map((column, i) => pair(column.heading, row.texts[i])),
    ...(row.findings ?? []).map((message) => element("div", "finding", message)),
  ];
}

/** Bands, each joined to the one before it if they are close and `belong` together. */
function joined(bands, pixel, belong) {
  const result = [];
  for (const band of bands) {
    const last = result.at(-1);
    if (last && band.start - last.end < CROWD_PIXELS * pixel && belong(last, band)) {
      last.mixed ||= band.row !== last.row;
      last.count += band.count;
      last.end = band.end;
      last.narrow &&= band.narrow;
    } else result.push({ ...band });
  }
  return result;
}

/** A lane's bands in view. Those too narrow to tell apart become one, but for the chosen and the faulty. */
function crowded(lane, { view: [from, to], chosen }, pixel) {
  const measured = (band) => ({ count: 1, ...band, narrow: band.end - band.start < CROWD_PIXELS * pixel });
  const plain = (band) => band.narrow && !band.row.bad && band.row !== chosen;
  const inView = lane.filter((band) => band.end >= from && band.start <= to).map(measured);
  const repeats = joined(inView, pixel, (a, b) => a.row === b.row && a.narrow && b.narrow);
  return joined(repeats.map(measured), pixel, (a, b) => plain(a) && plain(b));
}

class Panel {
  constructor(gpu, state) {
    this.gpu = gpu;
    this.state = state;
    const about = element("span", "about", gpu.mib ? `${gpu.name} · ${formatMiB(gpu.mib)}` : gpu.name);
    about.title = gpu.uuid;
    const legend = gpu.layers.map((layer) => swatch(layer.colour, layerName(layer)));
    this.lanes = element("div", "lanes");
    this.plot = element("div", "plot");
    this.cursor = element("div", "cursor");
    this.cursor.hidden = true;
    this.node = element(
      "div",
      "gpu",
      element("div", "gpu-head", element("h3", "", gpu.label), about, ...legend),
      element("div", "frame", this.lanes, this.plot, this.cursor),
    );
    this.plot.onmousemove = (event) => this.hover(event);
    this.plot.onmouseleave = this.lanes.onmouseleave = () => {
      tooltip.hidden = true;
      state.point(null);
    };
    this.plot.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  get pixel() {
    return (this.state.view[1] - this.state.view[0]) / (this.width - MARGIN.l - MARGIN.r);
  }

  timeAt(event) {
    return this.state.view[0] + (event.clientX - this.plot.getBoundingClientRect().left - MARGIN.l) * this.pixel;
  }

  draw(compact) {
    const first = !this.figure;
    this.width = this.node.clientWidth;
    this.figure = gpuFigure(this.gpu, this.state, this.width, compact);
    this.drawLanes();
    Plotly.react(this.plot, this.figure.traces, this.figure.layout, PLOT_CONFIG);
    if (!first) return;
    this.plot.on("plotly_doubleclick", () => this.state.choose(null));
    this.plot.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change) this.state.zoom(change["xaxis.range[0]"], change["xaxis.range[1]"]);
    });
  }

  drawLanes() {
    const sources = this.gpu.sources.filter((source) => lanesBySource[source].length);
    this.lanes.replaceChildren(
      ...sources.flatMap((source) =>
        lanesBySource[source].slice(0, MAX_LANES).map((lane, depth) => {
          const label = element("span", "", depth || report.sources.length < 2 ? "" : report.sources[source]);
          label.title = label.textContent;
          const bands = crowded(lane, this.state, this.pixel).map((band) => this.bandNode(band));
          return element("div", "lane", label, ...bands);
        }),
      ),
    );
  }

  bandNode({ row, start, end, count, mixed }) {
    const [from, to] = this.state.view;
    const left = (Math.max(start, from) - from) / this.pixel;
    const width = (Math.min(end, to) - from) / this.pixel - left;
    const short = row.kind === "test" ? row.name.replace(/^[^[]*::/, "") : row.name;
    const many = `${count.toLocaleString("en")} ${row.kind === "stage" ? "stages" : "tests"}`;
    const node = element("div", "band", width < 44 ? "" : mixed ? many : short);
    node.classList.toggle("crowd", Boolean(mixed));
    node.classList.toggle("bad", row.bad && row.kind !== "stage");
    node.classList.toggle("thin", width < 12);
    node.classList.toggle("chosen", !mixed && row === this.state.chosen);
    node.style.cssText = `left:${left}px;width:${width}px;--hue:${BAND_HUES[row.place % BAND_HUES.length]}`;
    node.onmousemove = (event) => showTooltip(event, mixed ? [`${many}: click to zoom in`] : rowLines(row));
    node.onclick = (event) => {
      const [time, reach] = [this.timeAt(event), Math.min(end - start, (to - from) / 10) / 2];
      tooltip.hidden = true;
      if (mixed) this.state.zoom(time - reach, time + reach);
      else this.state.choose(row, { start, end });
    };
    return node;
  }

  hover(event) {
    const time = this.timeAt(event);
    const inside = time >= this.state.view[0] && time <= this.state.view[1];
    this.state.point(inside ? time : null);
    tooltip.hidden = true;
    if (!inside) return;
    const { pick, reason, load, jobLoad, power } = this.figure.at(time);
    const known = (value, unit) => (value === null ? "n/a" : `${Math.round(value)}${unit}`);
    const running = this.gpu.sources.flatMap((source) =>
      lanesBySource[source].flatMap((lane) => lane.find((band) => band.start <= time && time <= band.end) ?? []),
    );
    const layers = pick === null ? [] : this.gpu.layers.filter((layer) => layer.mib[pick]).reverse();
    showTooltip(event, [
      element("b", "", `${this.gpu.label} at ${formatTime(time, this.pixel)}`),
      ...[...new Set(running.map((band) => band.row.name))].map((name) => element("div", "", name)),
      ...layers.map((layer) => pair(swatch(layer.colour, layerName(layer)), formatMiB(layer.mib[pick]))),
      pair("memory on the GPU", pick === null ? "n/a" : formatMiB(this.gpu.used[pick])),
      pair(swatch(LOAD_COLOUR, "the job's load"), known(jobLoad, "%")),
      pair(swatch(GPU_LOAD_COLOUR, "the GPU's load"), known(load, "%")),
      pair(swatch(POWER_COLOUR, "power"), known(power, " W")),
      ...(pick === null ? [element("div", "finding", reason ?? "recording had not begun")] : []),
    ]);
  }

  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const [time, factor] = [this.timeAt(event), Math.exp(Math.max(-0.5, Math.min(0.5, event.deltaY / 200)))];
    this.state.zoom(...this.state.view.map((edge) => time + (edge - time) * factor));
  }

  point(time) {
    this.cursor.hidden = time === null;
    if (time !== null) this.cursor.style.left = `${MARGIN.l + (time - this.state.view[0]) / this.pixel}px`;
  }
}
