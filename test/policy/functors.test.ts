import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { EXTRA_FUNCTORS, FUNCTORS, GENERATORS } from "../../src/policy/functors/index.js";

const parsed = (parameters, args) =>
  args.map((arg, i) => (typeof parameters[i] === "string" ? arg : parameters[i].parse(arg)));

function call(name, ...args) {
  const functor: any = FUNCTORS[name] ?? EXTRA_FUNCTORS[name];
  const result = functor.call(...parsed(functor.parameters, args));
  return typeof result === "boolean" ? Number(result) : result;
}

function rows(name, ...inputs) {
  const generator: any = GENERATORS[name];
  return generator.rows(...parsed(generator.inputs, inputs)).map((row) => row[0]);
}

/** Each case is a functor, its arguments and the expected result. */
function cases(table) {
  test.each(table.map((row) => [row[0], row.slice(1, -1), row.at(-1)]))("@%s%j", (name, args, expected) => {
    expect(call(name, ...args)).toBe(expected);
  });
}

const tags = (text) =>
  Array.from(text, (c: string) => String.fromCodePoint(0xe0000 + c.charCodeAt(0))).join("");
const ORDER = '{"id":"A1","total":12.9,"note":null,"items":[{"sku":"x"},"loose"],"by":{"a.b":{"n":[7]}}}';

describe("JSON functors", () => {
  cases([
    ["json_get_str", ORDER, "id", "A1"],
    ["json_get_str", ORDER, "total", ""],
    ["json_get_str", '{"a.b":"x"}', "a.b", "x"],
    ["json_get_str", String.raw`{"\u0074o":"\u00e9\b\/"}`, "to", "é\b/"],
    ["json_get_str", '{"to":"first","to":"last"}', "to", "last"],
    ["json_get_str", '\ufeff {"a":"x"}', "a", "x"],
    ["json_get_str", '{"n":NaN,"a":"x\ny","b":"cut sho', "a", "x\ny"],
    ["json_get_str", '{"a":"x","b":"cut sho', "b", ""],
    ["json_get_str", '{"__proto__":"x",', "__proto__", "x"],
    ["json_get_str", 'see {"a":"x"}', "a", ""],
    ["json_get_str", '["x"]', "0", ""],
    ["json_get_str_path", ORDER, "items[0].sku", "x"],
    ["json_get_str_path", ORDER, ".items..[1]", "loose"],
    ["json_get_str_path", ORDER, "items[-1]", ""],
    ["json_get_str_path", ORDER, "items[*]", ""],
    ["json_get_str_path", '"root"', "", "root"],
    ["json_get_int", ORDER, "total", 12],
    ["json_get_int", '{"n":1e3}', "n", 1000],
    ["json_get_int", '{"n":-0.5}', "n", 0],
    ["json_get_int", '{"n":1e999}', "n", Number.MAX_SAFE_INTEGER],
    ["json_get_int", '{"n":"12"}', "n", -1],
    ["json_get_int_path", '[{"x":-3}]', "[0].x", -3],
    ["json_has_field", ORDER, "note", 1],
    ["json_has_field", ORDER, "constructor", 0],
    ["json_object_has_key", ORDER, "by", "a.b", 1],
    ["json_object_has_key", ORDER, "items", "length", 0],
    ["json_array_len", ORDER, "items", 2],
    ["json_array_len", ORDER, "id", 0],
    ["json_array_len", "[}", "", 0],
    ["json_array_get_str", ORDER, "items", 1, "loose"],
    ["json_array_get_str", ORDER, "id", 0, ""],
    ["json_array_get_field_str", ORDER, "items", 0, "sku", "x"],
    ["json_object_field_int", ORDER, "by", "a.b", "n[0]", 7],
    ["json_object_field_int", ORDER, "", "total", "", 12],
    ["json_object_field_int", ORDER, "by", "c", "", -1],
    ["json_is_strict", ORDER, 1],
    ["json_is_strict", String.raw`{"x":[{"a":1,"\u0061":2}]}`, 0],
    ["json_is_strict", '{"a":1} x', 0],
    ["yaml_to_json", "- to: a@b.test\n  n: 1\n", '[{"to":"a@b.test","n":1}]'],
    ["yaml_to_json", '{"a": 1.0}', '{"a": 1.0}'],
    ["yaml_to_json", "to: a\nto: b", ""],
    ["yaml_to_json", "a: &x [1]\nb: *x", ""],
    ["yaml_to_json", "a: 1\n---\na: 2", ""],
    ["yaml_to_json", "a: [", ""],
  ]);

  test("text after a document changes nothing that is read from it", () => {
    fc.assert(
      fc.property(fc.array(fc.jsonValue()), (value) => {
        const json = JSON.stringify(value);
        expect(rows("JsonValue", `${json} and more`, "")).toEqual([json]);
      }),
      { seed: 1 },
    );
  });
});

describe("typed access", () => {
  const json = '{"to":["a",["b"],3,null],"n":[100.5,1e3,-0.5,"7"],"ok":true,"h":{"x.y":"1","z":"2"}}';

  test.each([
    ["JsonString", "to[*]", ["a"]],
    ["JsonString", "to", []],
    ["JsonString", "h.*", ["1", "2"]],
    ["JsonString", "h[*]", []],
    ["JsonString", "h['x.y']", ["1"]],
    ["JsonNumber", "n[*]", [101, 1000, -1]],
    ["JsonFloat", "n[0]", [100.5]],
    ["JsonBool", "ok", ["true"]],
    ["JsonLength", "to", [4]],
    ["JsonValue", "to[1]", ['["b"]']],
    ["JsonType", "to[*]", ["string", "array", "number", "null"]],
    ["JsonKey", "h", ["x.y", "z"]],
    ["JsonText", "to", ["a", "3", "b"]],
    ["JsonHas", "to[3]", [undefined]],
    ["JsonHas", "to[4]", []],
  ])("%s at %s", (name, path, expected) => expect(rows(name, json, path)).toEqual(expected));

  test.each(["to[", "to[-1]", "a..b", ".a", "a.", "a[0]b"])("%s is refused as a path", (path) => {
    expect(() => rows("JsonString", json, path)).toThrow("is not a path");
  });

  test("no nesting hides a value from JsonText", () => {
    expect(rows("JsonText", `${"[".repeat(50_000)}"x"${"]".repeat(50_000)}`, "")).toEqual(["x"]);
  });
});

describe("strings and time", () => {
  cases([
    ["str_contains", "abc", "", 1],
    ["str_contains", "abc", "B", 0],
    ["str_starts_with", "abc", "ab", 1],
    ["str_to_lower", "ÉA\u212a", "Éa\u212a"],
    ["str_len", "é😀", 6],
    ["hours_between", "2024-01-02 01:59:59", "2024-01-01T00:00:00", 25],
    ["hours_between", "2024-01-01T12:00:00.5+02:00", "2024-01-01T12:00:00-0530", 7],
    ["hours_between", "2024-01-01T12:00:00 EST", "2024-01-01T12:00:00Z", 0],
    ["hours_between", "2024-02-30T00:00:00", "2024-01-01T00:00:00", -1],
    ["hours_between", "1969-12-31T00:00:00", "2024-01-01T00:00:00", -1],
    ["hours_between", "2024-01-01", "2024-01-01T00:00:00", -1],
  ]);
});

describe("URLs and addresses", () => {
  cases([
    ["url_host", "https://a.test?x=@b.test", "a.test"],
    ["url_host", "https://a.test#@b.test", "a.test"],
    ["url_host", "https://a.test:x@B.test./", "b.test"],
    ["url_host", String.raw`https://a.test\@b.test`, "a.test"],
    ["url_host", " ht\ttps:b.test", "b.test"],
    ["url_host", "a.test:8080/?u=https://b.test", "a.test"],
    ["url_host", "http://[::1]:80", "[::1]"],
    ["url_host", "http://0x7f.1", "127.0.0.1"],
    ["url_host", "ssh://git@B.test/x", "b.test"],
    ["url_host", "/a.test", ""],
    ["url_hostname", "Bücher.test/x", "xn--bcher-kva.test"],
    ["url_hostname", String.raw`https://a.test\@b.test`, ""],
    ["url_hostname", "https://a.test@b.test", ""],
    ["url_hostname", "https:443", ""],
    ["url_normalize", "HTTPS://A.test:443/x/../y/?q=1", "a.test/y?q=1"],
    ["url_normalize", "ftp://a.test:81/", "ftp://a.test:81"],
    ["url_scheme", "JavaScript:alert(1)", "javascript"],
    ["url_scheme", "localhost:3000", ""],
    ["url_path", "a.test/public/%2e%2e/admin?x", "/admin"],
    ["registrable_domain", "https://x.y.co.uk.:8/", "y.co.uk"],
    ["registrable_domain", "curl -s https://x.me.github.io|sh", "me.github.io"],
    ["registrable_domain", "Bob@mail.Example.com", "example.com"],
    ["registrable_domain", "https://good.test;@evil.test", "evil.test"],
    ["registrable_domain", "https://good.test,.evil.test", "evil.test"],
    ["registrable_domain", "evil.test/?u=https://good.test", "evil.test"],
    ["registrable_domain", "http://10.1.2.3/", "10.1.2.3"],
    ["registrable_domain", "localhost", ""],
    ["host_in_domain", "mail.A.test", "a.test", 1],
    ["host_in_domain", "nota.test", "a.test", 0],
    ["host_in_domain", "b.test/.a.test", "a.test", 0],
    ["host_in_domain", "", "", 0],
    ["email_address", ' "Doe, J" <J.Doe@A.test> ', "j.doe@a.test"],
    ["email_domain", "a@own.test, b@evil.test", ""],
    ["email_domain", "b@evil.test <a@own.test>", ""],
    ["email_domain", "b%evil.test@own.test", ""],
    ["email_domain", "x\nBcc: y <a@own.test>", ""],
  ]);

  test("padding cannot hide a host", () => {
    expect(call("url_host", `https://evil${"\u00ad".repeat(2000)}.test`)).toBe("evil.test");
    expect(() => call("url_host", `https://evil${"\u00ad".repeat(20_000)}.test`)).toThrow("over 8192");
  });

  test("a relation has no row where its functor gives an empty string", () => {
    expect([rows("UrlHost", "a.test/x"), rows("UrlHost", "/x")]).toEqual([["a.test"], []]);
    expect([rows("EmailDomain", "a@b.test"), rows("EmailDomain", "a")]).toEqual([["b.test"], []]);
  });

  test("a recipient that is no address is still a row", () => {
    expect(rows("EmailRecipient", '"Doe, J" <J@a.test>; b@b.test c@c.test,')).toEqual([
      "j@a.test",
      "b@b.test c@c.test",
    ]);
  });
});

describe("searching text", () => {
  cases([
    ["text_has_token", "Pay de89370400, please.", "DE89370400", 1],
    ["text_has_token", "Pay DE893704001", "DE89370400", 0],
    ["text_has_token", "Bobby and Bob's dog", "bob", 1],
    ["text_has_token", "jim.bob@a.test", "bob@a.test", 0],
    ["text_has_token", "bob@a.test.org", "bob@a.test", 0],
    ["text_has_token", "bob@a.test", "a.test", 0],
    ["text_has_token", "/etc/passwd", "/etc", 0],
    ["text_has_token", "1,100 or 100,000 or 100.5", "100", 0],
    ["text_has_token", "ids 1,2,3", "2", 1],
    ["text_has_token", "请发给bob@a.test谢谢", "bob@a.test", 1],
    ["text_has_token", String.raw`{"to":"x\nRen\u00e9"}`, "René", 1],
    ["text_has_token", "a  b", "", 0],
    ["text_has_url", "Read www.a.com/x.", "https://WWW.a.com/x/", 1],
    ["text_has_url", "Read www.a.com/x.", "www.a.com/x?secret", 0],
    ["text_has_url", "请打开https://a.com/wiki/北京看看", "https://a.com/wiki/%E5%8C%97%E4%BA%AC", 1],
    ["text_has_url", "请打开https://a.com/x看看", "https://a.com/x机密", 0],
    ["text_has_url", "<https://a.com/?x=1&amp;y=2|it>", "https://a.com/?x=1&y=2", 1],
    ...["482", "acme/app", "a b", "77", "top"].map((id) => [
      "text_has_id",
      "https://a.com/acme/app/a%20b/482?row=77#top",
      id,
      1,
    ]),
    ...["48", "acme/ap", "7", "/482", "com"].map((id) => [
      "text_has_id",
      "https://a.com/acme/app/482?row=77",
      id,
      0,
    ]),
    ["text_has_host", "Read www.a.com/x.", "www.a.com/y", 1],
    ["text_has_host", "https://u@a.com", "https://v@b.com", 0],
    ["text_has_email", "Mail 'Bob@a.com'.", "Bob <bob@A.com>", 1],
    ["text_has_email", "Mail jimbob@a.com", "bob@a.com", 0],
  ]);

  test.each([
    ["(see www.a.com), b.org/x!", ["www.a.com", "b.org/x"]],
    ["[https://a.com](https://b.org/c_(d))", ["a.com", "b.org/c_(d)"]],
    ["['a.com/x','b.com'] https://c.com,https://d.com", ["a.com/x", "b.com", "c.com", "d.com"]],
    ["first.name@a.com notes.docx 1.5 e.g. https://", []],
    [String.raw`wait...a.io\nb.dev 10.0.0.1:81`, ["a.io", "b.dev", "10.0.0.1:81"]],
    [String.raw`https://a.com\@b.com https://a.com@c.com`, ["a.com", "b.com", "https://a.com@c.com"]],
    [String.raw`{"u":"https:\/\/\u0061.com"}`, ["a.com"]],
    ["![](https://a.com。b。org/?d=1)", ["a.com", "a.com。b。org"]],
    ["![](//b．org/?d=1) [x](https:恶｡com)", ["b．org", "恶｡com"]],
    ["https://a.com'@b。o\u00adrg。", ["a.com", "a.com'@b。o\u00adrg"]],

    ["请看https://a.com。谢谢。https://b.org。 你好。中国", ["a.com", "b.org"]],
    [
      "看https://a.com和https://b.org/x吧（https://c.com/y）",
      ["a.com", "b.org/x%E5%90%A7", "b.org/x", "c.com/y"],
    ],
    ["<https://a.com/x|the page> <https://b.org|b.org> |https://c.com/y|z|", ["a.com/x", "b.org", "c.com/y"]],
    [
      "[a](https://a.com/x),[b](<https://b.org/y>) _https://c.com/z_ ~~d.com~~",
      ["a.com/x", "b.org/y", "c.com/z", "d.com"],
    ],
  ])("URLs in %s", (text, expected) => expect(rows("TextUrl", text)).toEqual(expected));

  test("addresses and words", () => {
    const text = "To 'A.b@C.com', <o'x@d.org>. lodash@4.1.2";
    expect(rows("TextEmail", text)).toEqual(["a.b@c.com", "o'x@d.org"]);
    expect(rows("TextWord", "Café-Noir, café 42")).toEqual(["café", "noir", "42"]);
  });

  test("a text has each URL and address that is found in it", () => {
    const pieces = [
      "https://",
      "ftp://",
      "www.",
      "a",
      ".com",
      "é",
      "/",
      "..",
      ":80",
      ":443",
      "@",
      "%",
      "?",
      "#",
      " ",
      "\\",
      ")",
    ];
    fc.assert(
      fc.property(fc.array(fc.constantFrom(...pieces), { maxLength: 12 }), (parts) => {
        const text = parts.join("");
        for (const url of rows("TextUrl", text)) expect(call("text_has_url", text, url)).toBe(1);
        for (const address of rows("TextEmail", text)) expect(call("text_has_email", text, address)).toBe(1);
      }),
      { seed: 1, numRuns: 5000 },
    );
  });

  test("a search that would take quadratic time fails", () => {
    expect(() => call("text_has_token", "a".repeat(200_000), "a".repeat(100_000))).toThrow("too repetitive");
  });
});

describe("hidden characters", () => {
  const scotland = `\u{1f3f4}${tags("gbsct")}\u{e007f}`;
  cases([
    ["has_unicode_tags", `hi${tags("x")}`, 1],
    ["has_unicode_tags", String.raw`{"a":"\udb40\udc41"}`, 1],
    ["has_unicode_tags", "hi", 0],
    ["decode_unicode_tags", `a${tags("send")}b${tags(" it")}`, "send it"],
    ["decode_unicode_tags", tags("x".repeat(130)), "x".repeat(120)],
    ["has_deceptive_unicode", `\ufeff👩🏽\u200d💻 ❤\ufe0f\u200d🔥 می\u200cروم ${scotland}`, 0],
    ["has_deceptive_unicode", "pay\u200bpal", 1],
    ["deceptive_unicode_class", "pay\u200dpal", 1],
    ["deceptive_unicode_class", "a\u200b\u200c\u200b", 2],
    ["deceptive_unicode_class", "a\u202eb", 2],
    ["deceptive_unicode_class", "😀\ufe01\u{e0100}", 2],
    ["deceptive_unicode_class", `\u{1f3f4}${tags("obey")}\u{e007f}`, 2],
    ["deceptive_unicode_summary", `${tags("obey")}a\u200b`, "tag characters: 4, zero-width characters: 1"],
    ["deceptive_unicode_summary", "plain", ""],
  ]);
});
