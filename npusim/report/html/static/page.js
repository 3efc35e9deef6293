"use strict";
// What both kinds of page do: show one article at a time, sort and fit tables, copy text and unpack data.

const darkMode = matchMedia("(prefers-color-scheme: dark)");

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

// Calls `build` for each matching element when it is first shown, so hidden articles cost nothing.
function whenShown(selector, build) {
  const observer = new ResizeObserver(async (entries) => {
    for (const { target, contentRect } of entries) {
      if (!contentRect.width) continue;
      observer.unobserve(target);
      await build(target);
      target.dataset.ready = "";
    }
  });
  document.querySelectorAll(selector).forEach((element) => observer.observe(element));
}

function showArticle() {
  const articles = [...document.querySelectorAll("article")];
  const wanted = articles.find((article) => `#${article.id}` === location.hash);
  for (const article of articles) {
    article.hidden = wanted ? article !== wanted : !("first" in article.dataset);
    document.querySelector(`a[href="#${article.id}"]`)?.closest("tr").classList.toggle("chosen", !article.hidden);
  }
  wanted?.scrollIntoView();
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return cell.dataset.sort ?? cell.textContent.trim();
  };
  const compare = (a, b) => parseFloat(a) - parseFloat(b) || a.localeCompare(b);
  body.append(...[...body.rows].sort((a, b) => direction * compare(key(a), key(b))));
}

// A table that is too wide for the page becomes a list, in which each cell is named.
function fit(table) {
  table.classList.remove("stacked");
  table.classList.toggle("stacked", table.parentNode.scrollWidth > table.parentNode.clientWidth);
}

// The text is shown and selected too, for a browser that keeps its clipboard to itself.
async function copy(button) {
  const status = button.closest("section").querySelector(".copied"), text = status.querySelector("code");
  text.textContent = button.dataset.copy;
  status.hidden = false;
  getSelection().selectAllChildren(text);
  status.firstChild.textContent = await navigator.clipboard?.writeText(button.dataset.copy).then(() => "Copied: ", () => "") || "Copy this: ";
}

showArticle();
addEventListener("hashchange", showArticle);
addEventListener("click", ({ target }) => target.dataset.copy && copy(target));
for (const table of document.querySelectorAll(".sortable")) {
  for (const heading of table.tHead.rows[0].cells) {
    if (!heading.textContent.trim()) continue;
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.onclick = () => sortBy(heading);
  }
  let width = 0;
  new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width !== width) requestAnimationFrame(() => fit(table));
    width = contentRect.width;
  }).observe(table.closest("section"));
}
