"use strict";
// What the timeline says of the slice that was clicked, and where the page's links lead. The notes are those of causes.py.

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children.filter(Boolean));
  return made;
}

function sourceLink({ file, line, name }) {
  const link = element("button", name);
  Object.assign(link, { className: "link", title: file });
  Object.assign(link.dataset, { file, line });
  return link;
}

function mention(op) {
  const places = op.chain.slice(0, 2).flatMap((place, at) => [at ? ", called from " : " at ", sourceLink(place)]);
  return [element("code", op.label), ...places];
}

function waitOf({ op, note, waited }, { ops }, time) {
  const blocker = ops[note.blocker], setter = ops[note.setter];
  const origin = setter ? [`. That is released by ${setter.pipe} of ${note.core ?? "this core"}: `, ...mention(setter)] : [];
  if (op.waits) return setter ? [`For ${setter.pipe} of ${note.core ?? "this core"}: `, ...mention(setter)] : null;
  if (note.cause === "none") return ["It did not wait: it started as soon as its pipe was free."];
  const sentence = {
    pipe: () => ["it waited at ", ...mention(blocker), ...origin],
    scalar: () => ["it was issued late: the scalar pipe was held by ", ...mention(blocker), ...origin],
    queue: () => [`it was issued late: the ${blocker.pipe} queue had no room for `, ...mention(blocker)],
    issue: () => ["the scalar pipe was still issuing what comes before it"],
  }[note.cause];
  return sentence ? [`Its pipe could have taken it ${time(waited)} earlier, but `, ...sentence()] : null;
}

function memoryOf({ op, note, delayed }, time) {
  if (note.missed === undefined) return null;
  const origin = !op.reads ? "" : note.missed === 0 ? "L2 held its bytes. " : note.missed === 100
    ? "Its bytes came from HBM. " : `About ${note.missed}% of its bytes came from HBM, and the rest from L2. `;
  return [origin + (note.limit && delayed ? `${time(delayed)} of its time was lost to ${note.limit}.` : "Neither L2 nor HBM held it up.")];
}

// The rows of a description list. `time` turns ticks into text.
function sliceDetails(slice, header, time) {
  const { core, pipe, op, note, start, length } = slice;
  const rows = [
    ["Instruction", [element("b", op.label), op.amount && ` · ${op.amount}`]],
    ["Core", [`${core}, ${pipe}`]],
    ["Time", [`${op.waits ? "blocked" : "busy"} for ${time(length)} from ${time(start)}`]],
    ...op.chain.map((place, at) => [at ? "Called from" : "Source", [sourceLink(place), " ", element("code", place.source)]]),
    ["Argument", note.argument && [element("code", note.argument)]],
    ["Wait", waitOf(slice, header, time)],
    ["Memory", memoryOf(slice, time)],
  ];
  return rows.filter(([, parts]) => parts).flatMap(([name, parts]) => [element("dt", name), element("dd", ...parts)]);
}

function showSource(origin, { file, line }) {
  const article = origin.closest("article");
  const table = [...article.querySelectorAll(".source")].find((it) => it.dataset.file === file);
  highlight(article, table?.querySelector(`tr[data-line="${line}"]`));
}

function highlight(article, target) {
  if (!target) return;
  article.querySelectorAll(".chosen").forEach((it) => it.classList.remove("chosen"));
  target.classList.add("chosen");
  target.scrollIntoView({ block: "center" });
}

// A link leads to a line of the source, or to the slices or the bytes of a finding.
addEventListener("click", ({ target }) => {
  const link = target.closest("article button.link");
  if (!link) return;
  const article = link.closest("article"), { file, finding, side } = link.dataset;
  if (file) showSource(link, link.dataset);
  else if (side) article.querySelector(".timeline").timeline?.showFinding(+finding, +side);
  else highlight(article, article.querySelector(`.mark[data-finding="${finding}"]`));
});
