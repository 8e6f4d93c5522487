// Checks YAML files against a JSON Schema with Ajv, and prints the names of those that do not fit:
// node validate.js SCHEMA FILE...
import { readFileSync } from 'node:fs';
import Ajv from 'ajv';
import { parse } from 'yaml';

const [schema, ...files] = process.argv.slice(2);
const fits = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(readFileSync(schema, 'utf8')));
for (const file of files) {
  if (!fits(parse(readFileSync(file, 'utf8'), { merge: true }))) console.log(file);
}
