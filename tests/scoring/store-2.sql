BEGIN TRANSACTION;
CREATE TABLE batches (
            file TEXT NOT NULL, judge INTEGER NOT NULL REFERENCES judges, batch TEXT,
            missed INTEGER NOT NULL, requests TEXT NOT NULL, PRIMARY KEY (judge, file)
        );
CREATE TABLE judges (id INTEGER PRIMARY KEY, identity TEXT NOT NULL UNIQUE);
INSERT INTO "judges" VALUES(1,'{"dtype": "float32", "kind": "clip", "model": "model", "pixels": 1, "quantization": "none", "revision": "sha256:73afc6207b910805f3865c36bbfd6278630ab765b934bcd936493687859d0717", "windows": 1}');
INSERT INTO "judges" VALUES(2,'{"answer": {"labels": {"No": 0.0, "Yes": 1.0}, "marker": "Answer"}, "dtype": "float32", "kind": "vlm", "model": "model", "pixels": 1, "quantization": "none", "read": "probabilities", "revision": "sha256:73afc6207b910805f3865c36bbfd6278630ab765b934bcd936493687859d0717", "tiles": "one"}');
INSERT INTO "judges" VALUES(3,'{"answer": {"marker": "Relevance", "scale": [1.0, 100.0]}, "dtype": "float32", "kind": "vlm", "max_new_tokens": 32, "model": "model", "pixels": 1, "quantization": "bitsandbytes-nf4", "read": "generate", "revision": "sha256:73afc6207b910805f3865c36bbfd6278630ab765b934bcd936493687859d0717", "tiles": "one"}');
INSERT INTO "judges" VALUES(4,'{"answer": {"labels": {"0": 0.0, "1": 1.0, "2": 2.0}, "marker": "Grade"}, "dtype": "float32", "kind": "vlm", "model": "model", "pixels": 1, "quantization": "onnxruntime-int8", "read": "probabilities", "revision": "sha256:73afc6207b910805f3865c36bbfd6278630ab765b934bcd936493687859d0717", "tiles": "one"}');
INSERT INTO "judges" VALUES(5,'{"kind": "caption", "model": "model", "revision": "sha256:73afc6207b910805f3865c36bbfd6278630ab765b934bcd936493687859d0717"}');
INSERT INTO "judges" VALUES(6,'{"answer": {"labels": {"No": 0.0, "Yes": 1.0}, "marker": "Answer"}, "base_url": "http://127.0.0.1:9/v1", "detail": null, "image_size": 1024, "kind": "openai", "model": "model", "parameters": {"logprobs": true, "max_completion_tokens": 16, "temperature": 0, "top_logprobs": 20}, "pixels": 1, "protocol": 1, "read": "probabilities"}');
CREATE TABLE outcomes (
            judge INTEGER NOT NULL REFERENCES judges, message BLOB NOT NULL, image BLOB NOT NULL,
            score REAL, failure TEXT, reply TEXT NOT NULL, details TEXT,
            PRIMARY KEY (judge, message, image)
        ) WITHOUT ROWID;
INSERT INTO "outcomes" VALUES(1,X'632EF989617AD03ECF1C58E13BE79E7B0CA40D567CDBE777CF98E0128A00AF52',X'6105D6CC76AF400325E94D588CE511BE5BFDBB73B437DC51ECA43917D7A43E3D',4.0,NULL,'clip',NULL);
INSERT INTO "outcomes" VALUES(2,X'71444EAE291073FD0C7C23274C3A14F0584908F7047358C16BFCE6A9294BCC15',X'6105D6CC76AF400325E94D588CE511BE5BFDBB73B437DC51ECA43917D7A43E3D',3.0,NULL,'vlm',NULL);
INSERT INTO "outcomes" VALUES(3,X'3800A638C3C8D4DB74D738183234255A881D2CB18EF3DB3CDFB79E185497685B',X'6105D6CC76AF400325E94D588CE511BE5BFDBB73B437DC51ECA43917D7A43E3D',5.0,NULL,'paper',NULL);
INSERT INTO "outcomes" VALUES(4,X'E52B303E33EB1DF6A525CE8161E2668EAAE8901832BB8F447C26AA043498B736',X'6105D6CC76AF400325E94D588CE511BE5BFDBB73B437DC51ECA43917D7A43E3D',6.0,NULL,'graded',NULL);
INSERT INTO "outcomes" VALUES(5,X'42B9231712AC870D91125B2057F93C51F9787A93A463D315B7A8DFD52093802E',X'6105D6CC76AF400325E94D588CE511BE5BFDBB73B437DC51ECA43917D7A43E3D',7.0,NULL,'caption',NULL);
INSERT INTO "outcomes" VALUES(6,X'71444EAE291073FD0C7C23274C3A14F0584908F7047358C16BFCE6A9294BCC15',X'6105D6CC76AF400325E94D588CE511BE5BFDBB73B437DC51ECA43917D7A43E3D',6.0,NULL,'openai',NULL);
COMMIT;
PRAGMA user_version = 2;
