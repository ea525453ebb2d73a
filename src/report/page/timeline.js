// Live bytes over time, stacked by site, and what was live at the peak.

const PLOT = { height: 320, left: 68, right: 12, top: 24, bottom: 28 };
const REST = "rest";
const colourOf = (site) => `var(--site-${site})`;

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}

// The sites that the page has, then all the others as one.
function layersOf({ sites, samples }) {
  const layers = sites.map((site, i) => ({
    colour: colourOf(i),
    stack: site.created,
    bytes: samples.map((sample) => sample.by_site[i] ?? 0),
  }));
  const rest = samples.map((sample, at) =>
    Math.max(sample.bytes - sum(layers.map((layer) => layer.bytes[at])), 0),
  );
  return rest.some(Boolean) ? [...layers, { colour: colourOf(REST), bytes: rest }] : layers;
}

const layerName = (layer, depth) =>
  layer.stack === undefined ? html("span.site", "all other sites") : siteName(layer.stack, depth);
const swatch = (layer) => html("i.swatch", { style: `background:${layer.colour}` });

class Timeline {
  constructor({ timeline, peak, peak_bytes: highest }) {
    this.samples = timeline.samples;
    this.layers = layersOf(timeline);
    this.peak = peak;
    this.peakName = peak.bytes < highest ? "highest sample" : "peak";
    const start = this.samples[0].seconds;
    this.whole = [start, Math.max(this.samples.at(-1).seconds, start + 1e-6)];
    [this.from, this.to] = this.whole;
    this.range = html("span.quiet.range", { role: "status" });
    this.tip = html("div.tip", { hidden: "" });
    this.plot = svg("svg.plot", {
      height: PLOT.height,
      tabindex: 0,
      role: "img",
      "aria-label": "Live bytes over time. Plus and minus zoom, the arrows move, and 0 shows all.",
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => this.point(event),
      onpointerup: (event) => this.release(event),
      onpointercancel: () => this.show(this.from, this.to),
      onpointerleave: () => this.hideTip(),
      ondblclick: () => this.show(...this.whole),
      onwheel: (event) => this.turn(event),
      onkeydown: (event) => this.key(event),
    });
    new ResizeObserver(() => this.draw()).observe(this.plot);
  }

  x(seconds) {
    return PLOT.left + ((seconds - this.from) / (this.to - this.from)) * this.width;
  }

  secondsAt(event) {
    const share = (event.clientX - this.plot.getBoundingClientRect().left - PLOT.left) / this.width;
    return this.from + clamp(share, 0, 1) * (this.to - this.from);
  }

  show(from, to) {
    const [start, end] = this.whole;
    const span = clamp(to - from, Math.max(1e-6, end * 1e-8), end - start);
    this.from = clamp(from, start, end - span);
    this.to = this.from + span;
    this.anchor = undefined;
    this.draw();
  }

  zoom(factor, centre = (this.from + this.to) / 2) {
    this.show(centre - (centre - this.from) * factor, centre + (this.to - centre) * factor);
  }

  pan(share) {
    const shift = share * (this.to - this.from);
    this.show(this.from + shift, this.to + shift);
  }

  key(event) {
    const action = {
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: () => this.show(...this.whole),
      ArrowLeft: () => this.pan(-0.2),
      ArrowRight: () => this.pan(0.2),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  // The plain wheel is left to scroll the page.
  turn(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.zoom(1.005 ** event.deltaY, this.secondsAt(event));
  }

  press(event) {
    if (event.button) return;
    this.anchor = this.secondsAt(event);
    this.plot.setPointerCapture(event.pointerId);
  }

  release(event) {
    const [from, to] = [this.anchor, this.secondsAt(event)].sort((a, b) => a - b);
    this.anchor = undefined;
    this.brush.setAttribute("width", 0);
    if (this.x(to) - this.x(from) > 4) this.show(from, to);
  }

  point(event) {
    const seconds = this.secondsAt(event);
    if (this.anchor !== undefined) {
      this.brush.setAttribute("x", this.x(Math.min(seconds, this.anchor)));
      this.brush.setAttribute("width", Math.abs(this.x(seconds) - this.x(this.anchor)));
    }
    const distance = (at) => Math.abs(this.samples[at].seconds - seconds);
    this.showTip(this.inView.reduce((best, at) => (distance(at) <= distance(best) ? at : best)));
  }

  showTip(at) {
    const sample = this.samples[at];
    const x = clamp(this.x(sample.seconds), PLOT.left, PLOT.left + this.width);
    const largest = this.shown()
      .filter((layer) => layer.bytes[at])
      .sort((a, b) => b.bytes[at] - a.bytes[at]);
    fill(
      this.tip,
      html("strong", `${bytesText(sample.bytes)} in ${counted(sample.arrays, "array")}`),
      html(
        "p.quiet",
        `${this.timeText(sample.seconds)} · step ${grouped(sample.step)}`,
        sample.resident_bytes > 0 && ` · ${bytesText(sample.resident_bytes)} resident`,
      ),
      largest
        .slice(0, 6)
        .map((layer) =>
          html("div", swatch(layer), layerName(layer, 1), html("b", bytesText(layer.bytes[at]))),
        ),
    ).hidden = false;
    const width = this.tip.offsetWidth;
    this.tip.style.left = `${Math.max(x + width + 12 < PLOT.left + this.width ? x + 12 : x - 12 - width, 0)}px`;
    this.cursor.setAttribute("d", `M${x},${PLOT.top}V${PLOT.height - PLOT.bottom}`);
  }

  hideTip() {
    this.tip.hidden = true;
    this.cursor.removeAttribute("d");
  }

  timeText(seconds, grain = (this.to - this.from) / 100) {
    return secondsText(seconds, grain, this.to);
  }

  shown() {
    return this.only ? [this.only] : this.layers;
  }

  axes(y, top, step) {
    const timeStep = roundStep((this.to - this.from) / Math.max(this.width / 110, 2));
    const times = multiples(timeStep, this.from, this.to).filter(
      (at) => this.x(at) < PLOT.left + this.width - 16,
    );
    return [
      multiples(step, 0, top).map((bytes) => [
        svg("path.grid", { d: `M${PLOT.left},${y(bytes)}h${this.width}` }),
        svg(
          "text",
          { x: PLOT.left - 8, y: y(bytes) + 4, "text-anchor": "end" },
          bytesText(bytes).replace(".0", ""),
        ),
      ]),
      times.map((seconds) =>
        svg(
          "text",
          { x: this.x(seconds), y: PLOT.height - 8, "text-anchor": "middle" },
          this.timeText(seconds, timeStep),
        ),
      ),
    ];
  }

  peakMark(y) {
    const { seconds, bytes } = this.peak;
    if (this.only || seconds < this.from || seconds > this.to * (1 + 1e-9)) return false;
    const x = this.x(seconds);
    const anchor = x > this.width - 20 ? "end" : x < PLOT.left + 80 ? "start" : "middle";
    return [
      svg("circle.peak", { cx: x, cy: y(bytes), r: 4 }),
      svg(
        "text.peak",
        { x, y: y(bytes) - 9, "text-anchor": anchor },
        `${this.peakName} ${bytesText(bytes)}`,
      ),
    ];
  }

  draw() {
    this.width = this.plot.clientWidth - PLOT.left - PLOT.right;
    if (this.width <= 0) return;
    // With a sample beyond each edge, so that the areas reach it.
    const { samples } = this;
    this.inView = [...samples.keys()].filter(
      (at) =>
        (samples[at + 1] ?? samples[at]).seconds >= this.from &&
        (samples[at - 1] ?? samples[at]).seconds <= this.to,
    );
    let floor = this.inView.map(() => 0);
    const bands = this.shown().map((layer) => {
      const low = floor;
      floor = this.inView.map((at, i) => low[i] + layer.bytes[at]);
      return { layer, low, high: floor };
    });
    const step = 2 ** Math.ceil(Math.log2(Math.max(greatest(floor) / 6, 1)));
    const top = Math.max(greatest(floor) * 1.04, 1);
    const height = PLOT.height - PLOT.top - PLOT.bottom;
    const y = (bytes) => PLOT.top + height * (1 - bytes / top);
    const edge = (levels) =>
      levels.map(
        (bytes, i) =>
          `${this.x(samples[this.inView[i]].seconds).toFixed(1)},${y(bytes).toFixed(1)}`,
      );
    const areas = bands.map(({ layer, low, high }) =>
      svg("polygon", {
        points: [...edge(high), ...edge(low).reverse()].join(" "),
        style: `fill:${layer.colour}`,
      }),
    );
    const frame = { x: PLOT.left, y: PLOT.top, width: this.width, height };
    this.brush = svg("rect.brush", { ...frame, width: 0 });
    this.cursor = svg("path.cursor");
    const clipped = svg("svg", { ...frame, viewBox: Object.values(frame).join(" ") }, areas);
    fill(this.plot, this.axes(y, top, step), clipped, this.peakMark(y), this.brush, this.cursor);
    fill(this.range, `${this.timeText(this.from)} to ${this.timeText(this.to)}`);
    this.hideTip();
  }
}

function legendOf(chart) {
  const detail = html("div.detail");
  const describe = (layer) =>
    fill(
      detail,
      layer.stack !== undefined && [
        html("h3", chart.only ? "Made at" : "The largest site. Choose any to plot it alone."),
        stackView(layer.stack),
      ],
    );
  describe(chart.layers[0]);
  const choose = (layer) => {
    chart.only = chart.only === layer ? undefined : layer;
    buttons.forEach((button, i) =>
      button.setAttribute("aria-pressed", chart.layers[i] === chart.only),
    );
    describe(chart.only ?? chart.layers[0]);
    chart.draw();
  };
  const buttons = chart.layers.map((layer) =>
    html(
      "button",
      { "aria-pressed": false, onclick: () => choose(layer) },
      swatch(layer),
      layerName(layer, 3),
      html("b", `up to ${bytesText(greatest(layer.bytes))}`),
    ),
  );
  return html("div.beside", html("div.legend", buttons), detail);
}

function peakCards(process) {
  const { peak } = process;
  const shares = (title, key) =>
    card(
      `At the peak, by ${key}`,
      [],
      table(
        [title, ["Arrays", "number"], ["Size", "number"], ["", "share"]],
        peak[`${key}s`].map((row) => [
          row[key] ?? "none",
          grouped(row.count),
          bytesText(row.bytes),
          bar(row.bytes / peak.bytes),
        ]),
      ),
      leftOut(peak, `${key}s`, key),
    );
  const idle = (array) => [
    [arrayLink(process, array.array), " ", labelChip(array)],
    typeText(array),
    array.last_use === undefined
      ? "in none of the events that were kept"
      : siteName(array.last_use),
    array.last_use !== undefined && secondsText(array.idle_seconds),
    bytesText(array.bytes),
  ];
  const columns = [
    "Array",
    ["Type", "wide"],
    "Last used at",
    ["Idle for", "number"],
    ["Size", "number"],
  ];
  return [
    html("div.beside", shares("Scope", "scope"), shares("Device", "device")),
    peak.idle?.length > 0 &&
      card(
        "The largest arrays at the peak, longest unused first",
        [],
        table(columns, peak.idle.map(idle)),
      ),
  ];
}

function timelineView(process) {
  const { samples, samples_taken: taken } = process.timeline;
  if (!samples.some((sample) => sample.bytes))
    return empty(
      "No memory to plot",
      "No sample of this process found an array that holds memory.",
    );
  const chart = new Timeline(process);
  const tools = [
    chart.range,
    html(
      "div.choices",
      html("button", { "aria-label": "Zoom out", onclick: () => chart.zoom(2) }, "−"),
      html("button", { "aria-label": "Zoom in", onclick: () => chart.zoom(0.5) }, "+"),
      html("button", { onclick: () => chart.show(...chart.whole) }, "Show all"),
    ),
  ];
  return [
    card(
      "Live memory by site",
      tools,
      html("div.chart", chart.plot, chart.tip),
      note(
        "Drag to zoom; or use + and −, the arrows and 0. Straight lines join ",
        taken > samples.length ? `the highest ${grouped(samples.length)} of ` : "",
        counted(taken, "sample"),
        ".",
      ),
      legendOf(chart),
    ),
    peakCards(process),
  ];
}
