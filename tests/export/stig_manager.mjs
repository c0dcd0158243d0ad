// Prints what STIG Manager makes of a checklist. Arguments: the folder that holds node_modules, and the file.
import { readFileSync } from "node:fs";

const [folder, file] = process.argv.slice(2);
const parsers = await import(`${folder}/node_modules/@nuwcdivnpt/stig-manager-client-modules/index.js`);
const parse = file.endsWith(".cklb") ? parsers.reviewsFromCklb : parsers.reviewsFromCkl;
const importOptions = {
  autoStatus: "saved",
  unreviewed: "always",
  unreviewedCommented: "notchecked",
  emptyDetail: "import",
  emptyComment: "import",
};
console.log(JSON.stringify(parse({ data: readFileSync(file, "utf8"), importOptions })));
