// Opens the status page in Chromium: URL, TOKEN, and a file for the screenshot.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

const [url, token, screenshot] = process.argv.slice(2);
const executablePath = execSync("command -v chromium").toString().trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking", "--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1000, height: 400 } });
const [requests, errors] = [[], []];
page.on("request", (request) => requests.push(request.url()));
page.on("pageerror", (error) => errors.push(error));
const enter = async (text) => {
  await page.fill("#token", text);
  await page.press("#token", "Enter");
};

await page.goto(url);
await enter("not the token at all");
await page.getByText("That is not the token").waitFor();
assert.equal(await page.innerText("main"), "");
await enter(token);
await page.getByText("the counters do not add up").first().waitFor();
const heading = await page.innerText("main h1");
await page.locator("main h1").filter({ hasNotText: heading }).waitFor();
assert.equal(await page.locator("main img").count(), 0);
await page.screenshot({ path: screenshot, fullPage: true });
await page.emulateMedia({ colorScheme: "dark" });
assert.equal(await page.evaluate("getComputedStyle(document.body).backgroundColor"), "rgb(17, 21, 28)");
assert.deepEqual([requests.filter((request) => !request.startsWith(url)), errors], [[], []]);
process.stdout.write(await page.innerText("main"));
await browser.close();
