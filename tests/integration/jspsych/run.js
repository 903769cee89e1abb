// Runs a trial list in jsPsych as an observer who chooses the name that sorts last, and saves
// jsPsych's data. Usage: node run.js LIST.json OUTPUT.csv OUTPUT.json

import { readFileSync, writeFileSync } from "node:fs";
import { JSDOM } from "jsdom";

const [listPath, csvPath, jsonPath] = process.argv.slice(2);
const { window } = new JSDOM("<body></body>", {
  url: "http://localhost/",
  runScripts: "outside-only",
});
for (const name of ["jspsych", "@jspsych/plugin-html-button-response"]) {
  const url = new URL(`node_modules/${name}/dist/index.browser.js`, import.meta.url);
  window.eval(readFileSync(url, "utf8"));
}

const jsPsych = window.initJsPsych();
const getNames = () => ["left", "right"].map((side) => jsPsych.evaluateTimelineVariable(side));
const trial = {
  type: window.jsPsychHtmlButtonResponse,
  stimulus: "Which is glossier?",
  choices: getNames,
  button_html(name) {
    const image = window.document.createElement("img");
    image.setAttribute("src", name);
    return image.outerHTML;
  },
  data: { left: jsPsych.timelineVariable("left"), right: jsPsych.timelineVariable("right") },
  on_load() {
    const [left, right] = window.document.querySelectorAll("img");
    const chosen = left.getAttribute("src") > right.getAttribute("src") ? left : right;
    setTimeout(() => chosen.click());
  },
};
const trialList = window.JSON.parse(readFileSync(listPath, "utf8"));
await jsPsych.run([{ timeline: [trial], timeline_variables: trialList }]);
writeFileSync(csvPath, jsPsych.data.get().csv());
writeFileSync(jsonPath, jsPsych.data.get().json());
window.close();
