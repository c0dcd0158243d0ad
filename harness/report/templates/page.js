"use strict";
// Search and filters. The page is whole without them.
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const controls = ["search", "standing", "mode", "target"].map(byId);
const [search, standing, mode, target] = controls;
const rules = all(".rule");
const texts = new Map(rules.map((rule) => [rule, rule.textContent.toLowerCase()]));

function fits(rule, words) {
  return (
    words.every((word) => texts.get(rule).includes(word)) &&
    (!standing.value || rule.dataset.standing === standing.value) &&
    (!mode.value || rule.dataset.modes.split(" ").includes(mode.value)) &&
    (!target.value || rule.closest(".target").id === target.value)
  );
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const narrowed = Boolean(words.length || standing.value || mode.value);
  const filtering = narrowed || Boolean(target.value);
  for (const rule of rules) rule.hidden = !fits(rule, words);
  for (const part of all(".rules, .target")) {
    const shown = all(".rule:not([hidden])", part).length;
    part.hidden = filtering && !shown;
    if (part.matches(".rules")) part.querySelector(".count").textContent = shown;
  }
  for (const part of all(".summary")) part.hidden = part.matches(".fleet") ? filtering : narrowed;
  const found = rules.filter((rule) => !rule.hidden).length;
  byId("found").textContent = filtering ? `${found} of ${rules.length}` : "";
  byId("nothing").hidden = !filtering || found > 0;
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
addEventListener("hashchange", openLinkedRule);
addEventListener("pageshow", filter); // A browser may refill the controls when one comes back to the page.
openLinkedRule();
