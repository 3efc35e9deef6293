"use strict";
// Two plots of a search's space, from the columns of search_view.py. Trials come fastest first.

const MOST_POINTS = 3000, MOST_LABELLED_CELLS = 150;
const PALETTE = ["#2f74d0", "#e0762b", "#3b9e57", "#7d5cd1", "#17a2b0", "#c9508f", "#7a8594"];

function colour(name) {
  return getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
}

// Plotly reads some tags in its labels.
function plain(text) {
  return text.replace(/[&<>%]/g, (char) => `&#${char.charCodeAt(0)};`);
}

function settingAxis({ key, labels }) {
  const every = Math.ceil(labels.length / 16);
  const tickvals = labels.map((_, at) => at).filter((at) => at % every === 0);
  const ticktext = tickvals.map((at) => plain(labels[at].length > 20 ? `${labels[at].slice(0, 19)}…` : labels[at]));
  const range = [-0.5, labels.length - 0.5];
  return { title: { text: plain(key) }, tickvals, ticktext, range, automargin: true, showgrid: false, zeroline: false };
}

function describeTrial({ axes, times, causes }, trial) {
  const outcome = times[trial] === null ? `rejected by ${causes[trial]}` : `${times[trial].toLocaleString("en")} us`;
  return [outcome, ...axes.map(({ key, labels, at }) => `${key} = ${labels[at[trial]]}`)].map(plain).join("<br>");
}

function drawPlot(element, title, traces, layout) {
  const shared = {
    title: { text: title, x: 0, xref: "paper", font: { size: 13 } },
    font: { family: getComputedStyle(element).fontFamily, size: 12, color: colour("ink") },
    paper_bgcolor: colour("paper"),
    plot_bgcolor: colour("paper"),
    margin: { l: 56, r: 10, t: 36, b: 44 },
    colorway: PALETTE,
    hoverlabel: { align: "left" },
  };
  return Plotly.react(element, traces, { ...shared, ...layout }, { responsive: true, displayModeBar: false });
}

function plotTimes(element, space, across) {
  const legal = space.times.filter((time) => time !== null).length;
  const byCause = new Map();
  for (let trial = 0; trial < Math.min(legal, MOST_POINTS); trial++) {
    if (!byCause.has(space.causes[trial])) byCause.set(space.causes[trial], []);
    byCause.get(space.causes[trial]).push(trial);
  }
  const spread = (trial) => (((trial * 0.618 + 0.5) % 1) - 0.5) * 0.5; // so that equal times do not hide each other
  const points = (name, trials, marker) => ({
    name: plain(name), mode: "markers", marker, hoverinfo: "text",
    x: trials.map((trial) => across.at[trial] + spread(trial)),
    y: trials.map((trial) => space.times[trial]),
    text: trials.map((trial) => describeTrial(space, trial)),
  });
  const traces = [...byCause].map(([cause, trials]) => points(cause || "legal", trials, { size: 7, opacity: 0.75 }));
  traces.push(points("best", [0], { symbol: "star", size: 15, color: colour("ink") }));
  const count = Math.min(legal, MOST_POINTS).toLocaleString("en");
  const title = legal > MOST_POINTS ? `The fastest ${count} tilings` : `The ${count} timed tiling${legal === 1 ? "" : "s"}`;
  const type = space.times[Math.min(legal, MOST_POINTS) - 1] > 10 * space.times[0] ? "log" : "linear";
  return drawPlot(element, `${title}, by bottleneck`, traces, {
    xaxis: settingAxis(across),
    yaxis: { title: { text: "time (us)" }, type, automargin: true, gridcolor: colour("rule") },
    legend: { orientation: "h", y: -0.2 },
  });
}

function plotPairs(element, space, across, up) {
  const fastest = new Map();
  space.times.forEach((_, trial) => {
    const cell = up.at[trial] * across.labels.length + across.at[trial];
    if (!fastest.has(cell) && fastest.size < MOST_POINTS) fastest.set(cell, trial);
  });
  const cells = (trials) => ({
    x: trials.map((trial) => across.at[trial]), y: trials.map((trial) => up.at[trial]),
    hovertext: trials.map((trial) => describeTrial(space, trial)), hoverinfo: "text",
  });
  const legal = [...fastest.values()].filter((trial) => space.times[trial] !== null);
  const rejected = [...fastest.values()].filter((trial) => space.times[trial] === null);
  const grid = (value) => up.labels.map((_, y) => across.labels.map((_, x) => {
    const trial = fastest.get(y * across.labels.length + x);
    return trial === undefined || space.times[trial] === null ? null : value(trial);
  }));
  const labelled = across.labels.length * up.labels.length <= MOST_LABELLED_CELLS;
  const traces = [
    {
      type: "heatmap", z: grid((trial) => space.times[trial]), xgap: 2, ygap: 2, hoverongaps: false,
      hovertext: grid((trial) => describeTrial(space, trial)), hoverinfo: "text",
      text: grid((trial) => (+space.times[trial].toPrecision(3)).toLocaleString("en")).map((row) => row.map((it) => it ?? "")),
      texttemplate: labelled ? "%{text}" : "",
      zmin: space.times[0], zmax: Math.max(space.times[legal.at(-1)], space.times[0] * 1.01),
      colorscale: [[0, "#14468f"], [0.1, "#4f93e0"], [0.35, "#b5d0f5"], [1, "#eef3fa"]],
      colorbar: { title: { text: "us" }, thickness: 10, outlinewidth: 0 },
    },
    { ...cells(rejected), mode: "markers", marker: { symbol: "x-thin", size: 9, line: { color: colour("error"), width: 1.5 } } },
  ];
  return drawPlot(element, "Best time of each pair that was tried (× all rejected)", traces, {
    xaxis: settingAxis(across), yaxis: settingAxis(up), showlegend: false,
  });
}

whenShown(".space", async (root) => {
  const space = await (await inflate(root.dataset.space)).json();
  const axes = space.axes.toSorted((a, b) => b.labels.length - a.labels.length);
  const [across, up] = root.querySelectorAll("select");
  const [times, pairs] = root.querySelectorAll(".plot");
  const draw = async () => {
    await plotTimes(times, space, axes[across.selectedIndex]);
    if (axes.length > 1) await plotPairs(pairs, space, axes[across.selectedIndex], axes[up.selectedIndex]);
  };
  for (const select of [across, up]) {
    select.append(...axes.map(({ key }) => new Option(key)));
    select.onchange = draw;
  }
  darkMode.addEventListener("change", draw);
  up.selectedIndex = 1;
  pairs.hidden = up.parentNode.hidden = axes.length < 2;
  await draw();
});
