// Uses "page.html" in Chromium with real keys, taps and reloads, through the DevTools protocol.
// Usage: node browser.js STEPS_FILE. The file is the body of an async function that sees the members
// of `reader`, and writes into the object `seen`, which is printed. An error in the page fails it.
"use strict";

const {spawn} = require("child_process");
const fs = require("fs");
const {pathToFileURL} = require("url");

const KEY_CODES = {Tab: 9, Enter: 13, Escape: 27, End: 35, Home: 36, ArrowLeft: 37, ArrowUp: 38,
                   ArrowRight: 39, ArrowDown: 40};
// What `look` and `tap` may use in the page.
const HELPERS = `
  const all = (selector) => [...document.querySelectorAll(selector)];
  const shown = (id) => document.getElementById(id).hidden ? "" : document.getElementById(id).innerText;
  const starting = (selector, text) => all(selector).find((each) => each.textContent.startsWith(text));`;

const chromium = spawn("chromium", [
  "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--remote-debugging-pipe",
  `--user-data-dir=${process.cwd()}/profile`, "about:blank",
], {stdio: ["ignore", "ignore", "inherit", "pipe", "pipe"]});
const waiting = new Map();
let lastId = 0;
let sessionId;
let unread = "";

function fail(cause) {
  console.error(cause);
  chromium.kill();
  process.exit(1);
}

chromium.on("error", fail).on("exit", () => fail("Chromium has ended"));
chromium.stdio[4].setEncoding("utf8").on("data", (chunk) => {
  const messages = (unread + chunk).split("\0");
  unread = messages.pop();
  for (const message of messages.map((text) => JSON.parse(text))) {
    if (message.error || message.result?.errorText || message.method === "Runtime.exceptionThrown") {
      fail(JSON.stringify(message));
    }
    waiting.get(message.id ?? message.method)?.(message.result);
  }
});

const next = (idOrEvent) => new Promise((resolve) => waiting.set(idOrEvent, resolve));

function send(method, params = {}) {
  chromium.stdio[3].write(`${JSON.stringify({id: ++lastId, method, params, sessionId})}\0`);
  return next(lastId);
}

// The value of an expression in the page.
async function look(expression) {
  const {result, exceptionDetails} = await send("Runtime.evaluate",
    {expression: `{${HELPERS} (${expression})}`, returnByValue: true, awaitPromise: true});
  return exceptionDetails ? fail(`${expression}: ${exceptionDetails.exception.description}`) : result.value;
}

const load = (method, params) => Promise.all([next("Page.loadEventFired"), send(method, params)]);

async function open({phone = false, dark = false, zone = "UTC", file = "page.html", place = ""} = {}) {
  await load("Page.navigate", {url: "about:blank"});
  await send("Emulation.setDeviceMetricsOverride",
    {width: phone ? 390 : 1300, height: phone ? 844 : 900, deviceScaleFactor: 1, mobile: phone});
  await send("Emulation.setTouchEmulationEnabled", {enabled: phone});
  await send("Emulation.setTimezoneOverride", {timezoneId: zone});
  await send("Emulation.setEmulatedMedia",
    {features: [{name: "prefers-color-scheme", value: dark ? "dark" : "light"}]});
  await load("Page.navigate", {url: pathToFileURL(file).href + place});
}

// Takes names of keys, and single characters.
async function press(...keys) {
  for (const key of keys) {
    const text = key === "Enter" ? "\r" : key.length === 1 ? key : undefined;
    await send("Input.dispatchKeyEvent", {type: "keyDown", key, text, windowsVirtualKeyCode: KEY_CODES[key]});
    await send("Input.dispatchKeyEvent", {type: "keyUp", key, windowsVirtualKeyCode: KEY_CODES[key]});
  }
}

async function tabTo(id) {
  for (let tries = 0; await look("document.activeElement.id") !== id; tries++) {
    await (tries < 50 ? press("Tab") : fail(`Tab never reaches #${id}`));
  }
}

// Taps an element in the middle of its first line, and waits for the click that follows.
async function tap(element) {
  const point = await look(`(() => {
    const element = ${element};
    element.scrollIntoView({block: "nearest"});
    window.clicked = new Promise((done) => addEventListener("click", () => setTimeout(done), {once: true}));
    const {x, y, width, height} = element.getBoundingClientRect();
    return new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() =>
      done({x: x + width / 2, y: y + Math.min(height / 2, 12)}))));
  })()`);
  // The times are given, or on a busy machine a tap would become a long press.
  const timestamp = Date.now() / 1000;
  await Promise.all([
    send("Input.dispatchTouchEvent", {type: "touchStart", touchPoints: [point], timestamp}),
    send("Input.dispatchTouchEvent", {type: "touchEnd", touchPoints: [], timestamp: timestamp + 0.02}),
  ]);
  await look("window.clicked");
}

// The texts that stick out of the window, or that a box around them cuts off.
const cutOff = (selector) => look(`all(${JSON.stringify(selector)}).filter((element) => {
  const {right, width} = element.getBoundingClientRect();
  let isCut = right > 390.5 || element.scrollWidth > element.clientWidth + 1;
  for (let box = element.parentElement; box; box = box.parentElement) {
    isCut ||= getComputedStyle(box).overflowX !== "visible" && right > box.getBoundingClientRect().right + 1;
  }
  return width > 0 && isCut;
}).map((element) => element.textContent).join("|") +
  (document.documentElement.scrollWidth > 390 ? "the page" : "")`);

const reader = {
  open, look, press, tabTo, tap, cutOff, send,
  reload: () => load("Page.reload"),
  back: () => look(`new Promise((done) => {
    addEventListener("hashchange", () => done(), {once: true});
    history.back();
  })`),
  screenshot: async (file) => fs.writeFileSync(file, (await send("Page.captureScreenshot")).data, "base64"),
};

async function main() {
  const {targetId} = await send("Target.createTarget", {url: "about:blank"});
  ({sessionId} = await send("Target.attachToTarget", {targetId, flatten: true}));
  await send("Page.enable");
  await send("Runtime.enable");
  await send("Emulation.setFocusEmulationEnabled", {enabled: true});
  const seen = {};
  const steps = new main.constructor("seen", ...Object.keys(reader), fs.readFileSync(process.argv[2], "utf8"));
  await steps(seen, ...Object.values(reader));
  console.log(JSON.stringify(seen));
  chromium.removeAllListeners("exit");
  sessionId = undefined;
  send("Browser.close");
}

main().catch(fail);
