"use strict";
// Search and filters. The page is whole without them.
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const controls = ["search", "standing", "severity", "mode", "target"].map(byId);
const [search, standing, severity, mode, target] = controls;
const rules = all(".rule");
const rows = all("#matrix tbody tr");
const texts = new Map();

function textOf(element) {
  if (!texts.has(element)) texts.set(element, `${element.textContent} ${element.dataset.words}`.toLowerCase());
  return texts.get(element);
}

// To set it to what it is already would have the browser lay out the page again.
function show(element, wanted) {
  if (element.hidden === wanted) element.hidden = !wanted;
}

function hasWords(element, words) {
  return (
    (!severity.value || element.dataset.severity === severity.value) &&
    words.every((word) => textOf(element).includes(word))
  );
}

// A rule is in the article of one target, or else has an account of each of several.
function isOfTarget(rule) {
  const article = rule.closest(".target");
  if (article) return !target.value || article.id === target.value;
  return rule.querySelector(".account:not([hidden])") !== null;
}

function fits(rule, words) {
  return (
    (!standing.value || rule.dataset.standing === standing.value) &&
    (!mode.value || rule.dataset.modes.split(" ").includes(mode.value)) &&
    isOfTarget(rule) &&
    hasWords(rule, words)
  );
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const narrowed = Boolean(words.length || standing.value || severity.value || mode.value);
  const filtering = narrowed || Boolean(target.value);
  for (const account of all(".account")) show(account, account.dataset.targets.includes(target.value));
  for (const rule of rules) show(rule, fits(rule, words));
  for (const part of all(".rules, .target")) {
    const shown = all(".rule:not([hidden])", part).length;
    show(part, !filtering || shown > 0 || (!narrowed && part.id === target.value));
    if (part.matches(".rules")) part.querySelector(".count").textContent = shown;
  }
  for (const part of all(".summary")) show(part, part.matches(".fleet") ? !filtering : !narrowed);
  for (const row of rows) show(row, hasWords(row, words));
  const hasRows = rows.some((row) => !row.hidden) && !(standing.value || mode.value || target.value);
  if (rows.length) show(byId("matrix"), hasRows);
  const found = rules.filter((rule) => !rule.hidden).length;
  byId("found").textContent = filtering ? `${found} of ${rules.length}` : "";
  show(byId("nothing"), filtering && !found && !hasRows);
}

// A title in each of a fleet's cells would double the size of the page.
function nameCell({ target: cell }) {
  if (!cell.matches("td[class]")) return;
  const host = cell.closest("table").rows[0].cells[cell.cellIndex].textContent;
  const meaning = document.querySelector(`.legend .${cell.className}`).parentNode.textContent;
  cell.title = `${host}:${meaning}`;
}

function openLinkedRule() {
  const linked = byId(location.hash.slice(1));
  if (linked?.matches("details")) linked.open = true;
}

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Escape") {
    for (const control of controls) control.value = "";
    filter();
  }
});
byId("filters").addEventListener("input", filter);
byId("filters").hidden = false;
byId("matrix")?.addEventListener("mouseover", nameCell);
addEventListener("hashchange", openLinkedRule);
addEventListener("pageshow", filter); // A browser may refill the controls when one comes back to the page.
openLinkedRule();
