"use strict";
// The pipe timeline, as packed by lanes.py. Times are in ticks. A frame costs in proportion to its pixels,
// not to the instructions: only rows in sight are drawn, and a crowded one is drawn from running totals.

const AXIS = 24, ROW = 18, CHART = 30, TALLEST = 438, NARROWEST_VIEW = 8, COLUMNS = 7, MOST_HANDOVERS = 300;

class Lane {
  constructor({ core, block, pipe, count }, [gaps, lengths, ...others], first, header) {
    const [ops, waited, delayed, lags, notes] = others.map((column) => column.subarray(first, first + count));
    Object.assign(this, { core, block, pipe, count, header, ops, waited, delayed, lags, notes, handovers: [] });
    this.starts = new Uint32Array(count);
    this.ends = new Uint32Array(count);
    this.busy = new Uint32Array(count + 1); // before each slice
    for (let at = 0, time = 0; at < count; at++) {
      this.starts[at] = time += gaps[first + at];
      this.ends[at] = time += lengths[first + at];
      this.busy[at + 1] = this.busy[at] + (this.op(at)?.waits ? 0 : lengths[first + at]);
      if (this.op(at)?.waits && header.notes[notes[at]].core) this.handovers.push(at);
    }
  }

  slice(at) {
    const { core, pipe, starts, ends } = this;
    return {
      core, pipe, op: this.op(at), note: this.header.notes[this.notes[at]], start: starts[at], length: ends[at] - starts[at],
      waited: this.waited[at], delayed: this.delayed[at], setAt: ends[at] - this.lags[at],
    };
  }

  // Null for a slice that sums up a step.
  op(at) {
    return this.header.ops[this.ops[at]];
  }

  // The first slice that ends after `time`.
  find(time) {
    let low = 0, high = this.count;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.ends[middle] > time) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  busyUntil(time) {
    const at = this.find(time);
    const inside = at < this.count && !this.op(at)?.waits ? Math.max(time - this.starts[at], 0) : 0;
    return this.busy[at] + inside;
  }
}

class Timeline {
  constructor(root, header, columns) {
    Object.assign(this, { root, header, from: 0, span: header.end });
    let first = 0;
    this.lanes = header.lanes.map((lane) => new Lane(lane, columns, (first += lane.count) - lane.count, header));
    for (const name of ["canvas", "select", "output"]) this[name] = root.querySelector(name);
    this.scroller = root.querySelector(".lanes");
    this.tooltip = root.querySelector(".tooltip");
    this.details = root.querySelector(".details");
    this.pen = this.canvas.getContext("2d");
    this.style = getComputedStyle(root);
    this.charts = Object.entries(header.bandwidth)
      .map(([name, rates]) => ({ name, rates, peak: Math.max(...rates) }))
      .filter((chart) => chart.peak > 0);
    this.top = AXIS + CHART * this.charts.length;
    for (const block of new Set(this.lanes.map((lane) => lane.block))) {
      const cores = [...new Set(this.lanes.filter((lane) => lane.block === block).map((lane) => lane.core))];
      const partners = cores.length > 2 ? "vector cores" : "vector core";
      if (cores.length > 1) this.select.add(new Option(`${cores[0]} with its ${partners}`, cores.join("|")));
      for (const core of cores) this.select.add(new Option(core));
    }
    darkMode.addEventListener("change", () => this.drawSoon());
    this.listen();
    this.layOut();
    new ResizeObserver(() => this.drawSoon()).observe(this.scroller);
  }

  listen() {
    const { canvas } = this;
    let dragged = 0;
    this.select.onchange = () => this.layOut();
    this.scroller.onscroll = () => this.drawSoon();
    for (const button of this.root.querySelectorAll("[data-zoom]")) button.onclick = () => this.zoom(+button.dataset.zoom);
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(2 ** (Math.max(-100, Math.min(event.deltaY * 3, 100)) / 150), event.offsetX);
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else return;
      event.preventDefault();
    }, { passive: false });
    canvas.onpointerdown = (event) => {
      dragged = 0;
      this.pointerX = event.clientX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return this.hover(event);
      dragged += Math.abs(this.pointerX - event.clientX);
      this.pan(this.pointerX - event.clientX);
      this.pointerX = event.clientX;
    };
    canvas.onpointerleave = () => (this.tooltip.hidden = true);
    canvas.ondblclick = (event) => this.zoom(0.25, event.offsetX);
    canvas.onclick = (event) => {
      if (dragged >= 4) return;
      const slice = this.sliceAt(event);
      this.choose(slice?.op && slice);
      if (event.altKey && slice?.op?.chain.length) showSource(this.root, slice.op.chain[0]);
    };
    canvas.onkeydown = (event) => {
      const factor = { "+": 0.5, "=": 0.5, w: 0.5, "-": 2, s: 2, 0: Infinity }[event.key];
      const pixels = { ArrowLeft: -80, a: -80, ArrowRight: 80, d: 80 }[event.key];
      const step = { n: 1, p: -1 }[event.key];
      if (event.ctrlKey || event.metaKey || !(factor || pixels || step)) return;
      if (step) this.chooseNext(step);
      else if (factor) this.zoom(factor);
      else this.pan(pixels);
      event.preventDefault();
    };
  }

  layOut() {
    this.rows = this.lanes.filter((lane) => !this.select.value || this.select.value.split("|").includes(lane.core));
    const whole = this.top + ROW * this.rows.length + 2;
    this.height = Math.min(whole, TALLEST);
    this.canvas.style.height = `${this.height}px`;
    this.canvas.nextElementSibling.style.height = `${whole - this.height}px`;
    this.draw();
  }

  get scale() {
    return (this.width - this.left) / this.span;
  }

  x(time) {
    return Math.max(this.left - 1, Math.min(this.left + (time - this.from) * this.scale, this.width + 1));
  }

  time(x) {
    return this.from + (x - this.left) / this.scale;
  }

  // A time in microseconds, with the digits that tell it from one `resolution` later.
  us(time, resolution) {
    const digits = Math.max(0, Math.min(Math.ceil(-Math.log10(resolution * this.header.tickUs) - 1e-9), 4));
    return `${(time * this.header.tickUs).toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })} us`;
  }

  zoom(factor, x = (this.left + this.width) / 2) {
    const fixed = this.time(Math.max(x, this.left));
    const span = Math.min(Math.max(this.span * factor, NARROWEST_VIEW), this.header.end);
    this.from = fixed - ((fixed - this.from) * span) / this.span;
    this.span = span;
    this.pan(0);
  }

  pan(pixels) {
    this.from = Math.max(0, Math.min(this.from + pixels / this.scale, this.header.end - this.span));
    this.tooltip.hidden = true;
    this.drawSoon();
  }

  drawSoon() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { canvas, pen } = this;
    if (!canvas.clientWidth) return;
    this.width = canvas.clientWidth;
    this.left = this.width < 600 ? 128 : 160;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${this.style.fontFamily}`;
    pen.textBaseline = "middle";
    const scrolled = this.scroller.scrollTop;
    for (let row = Math.floor(scrolled / ROW); row < this.rows.length; row++) {
      const y = Math.round(this.top + row * ROW - scrolled);
      if (y > this.height) break;
      // A core's name stays at the top for as long as a whole row of it is in sight.
      const first = this.rows[row - 1]?.core !== this.rows[row].core;
      this.drawRow(this.rows[row], y, first, y >= this.top && (first || y < this.top + ROW));
    }
    this.drawOverlays();
    this.fill(this.colour("paper"), 0, 0, this.width, this.top);
    this.charts.forEach((chart, at) => this.drawChart(chart, AXIS + at * CHART));
    this.drawAxis();
    const digits = this.span / 500;
    this.output.value = `${this.us(this.from, digits)} to ${this.us(this.from + this.span, digits)}`;
  }

  colour(name) {
    return this.style.getPropertyValue(`--${name}`);
  }

  fill(colour, ...rectangle) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(...rectangle);
  }

  write(text, x, y, colour, align = "left") {
    Object.assign(this.pen, { fillStyle: colour, textAlign: align });
    this.pen.fillText(text, x, y);
  }

  drawAxis() {
    const least = 110 / this.scale * this.header.tickUs;
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = ([1, 2, 5, 10].find((times) => times * decade >= least) * decade) / this.header.tickUs;
    this.fill(this.colour("wash"), 0, 0, this.width, AXIS);
    for (let mark = Math.ceil(this.from / step); mark * step < this.from + this.span; mark++) {
      const x = Math.round(this.x(mark * step));
      this.fill("#7a859433", x, 0, 1, this.height);
      this.write(this.us(mark * step, step), x + 4, AXIS / 2, this.colour("soft"));
    }
    const launched = this.x(this.header.launch) - this.left;
    if (launched > 0) this.fill("#7a85941c", this.left, AXIS, launched, this.height);
    if (launched > 44) this.write("launch", this.left + launched / 2, AXIS + 12, this.colour("soft"), "center");
    this.fill(this.colour("rule"), 0, this.top - 1, this.width, 1);
  }

  drawChart({ name, rates, peak }, y) {
    const step = this.header.end / rates.length, colour = this.colour(name.toLowerCase());
    rates.forEach((rate, at) => {
      const left = Math.round(this.x(at * step)), height = ((CHART - 5) * rate) / peak;
      this.fill(colour, left, y + CHART - 1 - height, Math.round(this.x((at + 1) * step)) - left, height);
    });
    this.fill(this.colour("paper"), 0, y, this.left, CHART);
    this.write(name, 8, y + CHART / 2, this.colour("ink"));
    this.write(`≤ ${Math.ceil(peak).toLocaleString("en")} GB/s`, this.left - 8, y + CHART / 2, this.colour("soft"), "right");
  }

  drawRow(lane, y, startsCore, named) {
    const colour = this.colour(lane.pipe);
    const first = lane.find(this.from), last = Math.min(lane.find(this.from + this.span), lane.count - 1);
    if (last - first > (this.width - this.left) / 2 || (last >= first && !lane.op(last))) this.drawShares(lane, y, colour);
    else for (let at = first; at <= last; at++) this.drawSlice(lane, at, y, colour);
    this.fill(this.colour("paper"), 0, y, this.left, ROW);
    this.write(lane.pipe, this.left - 8, y + ROW / 2, this.colour("soft"), "right");
    if (startsCore) this.fill(this.colour("rule"), 0, y - 1, this.width, 1);
    if (named) this.write(lane.core, 8, y + ROW / 2, this.colour("ink"));
  }

  // The middle of a pipe's row, or of its core's first; undefined if the core is not shown.
  y({ core, pipe }) {
    const first = this.rows.findIndex((lane) => lane.core === core);
    const own = this.rows.findIndex((lane) => lane.core === core && lane.pipe === pipe);
    if (first >= 0) return this.top + (Math.max(own, first) + 0.5) * ROW - this.scroller.scrollTop;
  }

  // Hand-overs between cores, the slices of findings, and the chosen slice with the flag that it waited for.
  drawOverlays() {
    const { pen, chosen } = this, scrolled = this.scroller.scrollTop;
    pen.save();
    pen.beginPath();
    pen.rect(this.left, this.top, this.width, this.height);
    pen.clip();
    const inSight = this.rows.slice(Math.floor(scrolled / ROW), Math.ceil((scrolled + this.height) / ROW));
    const handovers = inSight.flatMap((lane) => lane.handovers
      .filter((at) => lane.ends[at] >= this.from && lane.ends[at] - lane.lags[at] <= this.from + this.span)
      .slice(0, MOST_HANDOVERS + 1).map((at) => lane.slice(at)));
    if (handovers.length <= MOST_HANDOVERS) for (const slice of handovers) this.drawArrow(slice, this.colour("soft"));
    for (const mark of this.header.marks) {
      this.drawOutline({ ...mark, length: mark.end - mark.start }, this.colour(mark.severity), mark.finding);
    }
    if (chosen) {
      this.drawOutline(chosen, this.colour("ink"));
      if (chosen.note.setter !== undefined) this.drawArrow(chosen, this.colour("ink"));
    }
    pen.restore();
  }

  drawOutline(slice, colour, number) {
    const y = this.y(slice), left = this.x(slice.start), right = this.x(slice.start + slice.length);
    if (y === undefined || right < this.left) return;
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: 2 });
    this.pen.strokeRect(left, y - ROW / 2 + 1, Math.max(right - left, 2), ROW - 2);
    if (!number) return;
    const width = this.pen.measureText(number).width + 8, x = Math.max(left - width, this.left);
    this.fill(colour, x, y - ROW / 2, width, ROW);
    this.write(number, x + 4, y, this.colour("paper"));
  }

  drawArrow(slice, colour) {
    const { pen } = this, { note, op } = slice;
    const from = this.y({ core: note.core ?? slice.core, pipe: this.header.ops[note.setter].pipe }), to = this.y(slice);
    if (from === undefined || to === undefined) return;
    const [left, right] = [slice.setAt, slice.start + (op.waits ? slice.length : 0)].map((time) => this.left + (time - this.from) * this.scale);
    const angle = Math.atan2(to - from, right - left);
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1 });
    pen.beginPath();
    pen.moveTo(left, from);
    for (const turn of [-0.45, 0.45]) {
      pen.lineTo(right, to);
      pen.lineTo(right - 6 * Math.cos(angle + turn), to - 6 * Math.sin(angle + turn));
    }
    pen.stroke();
  }

  drawSlice(lane, at, y, colour) {
    const op = lane.op(at), left = this.x(lane.starts[at]), width = this.x(lane.ends[at]) - left;
    if (op.waits) return this.fill(this.colour("blocked"), left, y + ROW / 2 - 1, width, 2);
    this.fill(colour, left, y + 2, width > 4 ? width - 1 : width, ROW - 4);
    if (width > 24 && this.pen.measureText(op.label).width + 8 < width) this.write(op.label, left + 4, y + ROW / 2, "#fff");
  }

  // Each column is as high as the pipe is busy in it; over summed slices, in its step.
  drawShares(lane, y, colour) {
    const { step } = this.header;
    this.pen.fillStyle = colour;
    for (let x = this.left; x < this.width; x++) {
      let from = this.time(x), to = this.time(x + 1);
      if (!lane.op(Math.min(lane.find(from), lane.count - 1))) {
        from = Math.floor(from / step) * step;
        to = Math.ceil(to / step) * step;
      }
      const share = (lane.busyUntil(to) - lane.busyUntil(from)) / (to - from);
      const height = Math.max(share * (ROW - 4), 1);
      if (share > 0) this.pen.fillRect(x, y + ROW - 2 - height, 1, height);
    }
  }

  sliceAt({ offsetX, offsetY }) {
    const lane = this.rows[Math.floor((offsetY - this.top + this.scroller.scrollTop) / ROW)];
    if (!lane || offsetX < this.left || offsetY < this.top) return null;
    const time = this.time(offsetX), at = lane.find(time);
    if (at === lane.count || (lane.op(at) && lane.starts[at] > time + 2 / this.scale)) return null;
    return { lane, ...lane.slice(at) };
  }

  describe(event) {
    const time = this.time(event.offsetX), chart = this.charts[Math.floor((event.offsetY - AXIS) / CHART)];
    if (chart && event.offsetX >= this.left) {
      const rate = chart.rates[Math.floor((time / this.header.end) * chart.rates.length)] ?? 0;
      return [`${chart.name}: ${rate.toLocaleString("en")} GB/s`, `whole chip, around ${this.us(time, this.span / 500)}`];
    }
    const slice = this.sliceAt(event);
    if (!slice) return [];
    const { lane, op, start, length } = slice, { step } = this.header;
    if (!op) {
      const from = Math.floor(time / step) * step, busy = lane.busyUntil(from + step) - lane.busyUntil(from);
      return [`${Math.round((100 * busy) / step)}% busy`, `${lane.core}, ${lane.pipe}, over ${this.us(step, step / 10)}`];
    }
    const timing = `${op.waits ? "blocked" : "busy"} for ${this.us(length, 1)} from ${this.us(start, 1)}`;
    return [op.label, op.amount, timing, op.chain[0]?.name, op.chain[0]?.source];
  }

  hover(event) {
    const { tooltip } = this;
    tooltip.textContent = this.describe(event).filter(Boolean).join("\n");
    tooltip.hidden = !tooltip.textContent;
    tooltip.style.left = "0";
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20))}px`;
    tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 4)}px`;
  }

  choose(slice) {
    const time = (ticks) => this.us(ticks, 1 / (1000 * this.header.tickUs));
    this.chosen = slice;
    this.details.hidden = !slice;
    this.details.replaceChildren(...(slice ? sliceDetails(slice, this.header, time) : []));
    this.drawSoon();
  }

  // Steps through the chosen slice's lane; with none chosen, through the first lane that does work.
  chooseNext(step) {
    const { chosen } = this, lane = chosen?.lane ?? this.rows.find((row) => row.pipe !== "scalar") ?? this.rows[0];
    const at = chosen ? lane.find(chosen.start) + step : lane?.find(this.from);
    if (!lane?.op(at)) return;
    this.choose({ lane, ...lane.slice(at) });
    if (lane.starts[at] > this.from + this.span || lane.ends[at] < this.from) this.from = lane.starts[at] - this.span / 4;
    this.pan(0);
  }

  // Brings all the slices of a finding into view, and chooses one of them.
  showFinding(finding, side) {
    const marks = this.header.marks.filter((mark) => mark.finding === finding), mark = marks[side];
    const cores = [...new Set(marks.map((it) => it.core))];
    if (![...this.select.options].some((option) => option.value === cores.join("|"))) {
      this.select.add(new Option(cores.join(" and "), cores.join("|")));
    }
    this.select.value = cores.join("|");
    this.layOut();
    const first = Math.min(...marks.map((it) => it.start)), last = Math.max(...marks.map((it) => it.end));
    this.span = Math.min(Math.max(2 * (last - first), 20 * NARROWEST_VIEW), this.header.end);
    this.from = (first + last - this.span) / 2;
    this.pan(0);
    const lane = this.lanes.find((it) => it.core === mark.core && it.pipe === mark.pipe), at = lane?.find(mark.end - 1);
    const drawn = lane?.ends[at] === mark.end && lane.op(at)?.label === mark.op.label;
    this.choose({ lane, ...(drawn ? lane.slice(at) : { ...mark, length: mark.end - mark.start, note: {} }) });
    this.root.scrollIntoView({ block: "center" });
  }
}

// Columns of 32-bit numbers, each stored as four planes of bytes.
function readColumns(bytes) {
  const count = bytes.length / (4 * COLUMNS);
  return Array.from({ length: COLUMNS }, (_, column) => {
    const values = new Uint32Array(count);
    for (let plane = 0; plane < 4; plane++) {
      const first = (column * 4 + plane) * count;
      for (let at = 0; at < count; at++) values[at] |= bytes[first + at] << (8 * plane);
    }
    return values;
  });
}

whenShown(".timeline", async (root) => {
  const header = await (await inflate(root.dataset.header)).json();
  const slices = await (await inflate(root.dataset.slices)).arrayBuffer();
  root.timeline = new Timeline(root, header, readColumns(new Uint8Array(slices)));
});
