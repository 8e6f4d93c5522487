// Opens pages in Chromium, offline, and prints what is wrong with each. A picture of each page, in
// light, in dark and on a phone, is left beside it if PICTURES is set.
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium',
  args: ['--host-resolver-rules=MAP * ~NOTFOUND'],
});
const page = await browser.newPage({ offline: true });
let file;
const complain = (what) => console.log(`${file}: ${what}`);
page.on('console', (message) => complain(`console: ${message.text()}`));
page.on('pageerror', (error) => complain(error.message));
page.on('request', (request) => request.url().startsWith('file:') || complain(`fetches ${request.url()}`));

const styleOf = (element, name, pseudo) =>
  element.evaluate((it, [name, pseudo]) => it.ownerDocument.defaultView.getComputedStyle(it, pseudo)[name], [name, pseudo]);

async function look(name, width, scheme) {
  await page.setViewportSize({ width, height: 900 });
  await page.emulateMedia({ colorScheme: scheme });
  if (await page.$eval('html', (it) => it.scrollWidth > it.clientWidth)) complain(`${name}: scrolls sideways`);
  const [red] = (await styleOf(await page.$('body'), 'backgroundColor')).match(/\d+/);
  if (red < 128 !== (scheme === 'dark')) complain(`${name}: the page is not ${scheme}`);
  if (process.env.PICTURES) await page.screenshot({ path: `${file}.${name}.png`, fullPage: true });
}

for (file of process.argv.slice(2)) {
  await page.setViewportSize({ width: 1280, height: 900 });
  await page.goto(pathToFileURL(file).href);
  const strip = await page.$('.plot i:not(details:not([open]) *)');
  await strip?.hover();
  if (!strip || !/\d/.test(await styleOf(strip, 'content', '::after'))) complain('no value shows on hover');
  await look('light', 1280, 'light');
  await look('dark', 1280, 'dark');
  await look('phone', 390, 'light');
  console.error(`opened ${file}`);
}
await browser.close();
