-- A dump of a store with schema version 1, in SQL that both databases read. Its deadlines were
-- moved to the year 3000.

CREATE TABLE tower_tool_schema (version BIGINT PRIMARY KEY);
CREATE TABLE tower_tool_approvals (
    id TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    is_current BIGINT,
    state TEXT NOT NULL,
    asked_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    answered_at BIGINT,
    claim TEXT,
    outcome TEXT,
    labels TEXT NOT NULL,
    answer TEXT,
    question TEXT NOT NULL,
    UNIQUE (fingerprint, is_current)
);
CREATE INDEX tower_tool_approvals_asked ON tower_tool_approvals (asked_at, id);
CREATE INDEX tower_tool_approvals_pending ON tower_tool_approvals (asked_at, id)
    WHERE state = 'pending';
CREATE INDEX tower_tool_approvals_expiry ON tower_tool_approvals (expires_at);
CREATE TABLE tower_tool_budgets (
    account TEXT PRIMARY KEY,
    spent BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_budgets_expiry ON tower_tool_budgets (expires_at);
CREATE TABLE tower_tool_charges (
    account TEXT NOT NULL REFERENCES tower_tool_budgets ON DELETE CASCADE,
    id BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (account, id)
);
CREATE INDEX tower_tool_charges_expiry ON tower_tool_charges (account, expires_at);
CREATE TABLE tower_tool_repeats (
    session TEXT PRIMARY KEY,
    history TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_repeats_expiry ON tower_tool_repeats (expires_at);

INSERT INTO tower_tool_schema VALUES (1);
INSERT INTO tower_tool_approvals VALUES ('b6d0a2cad1bce975', 'ac97f2e3a3b784b19995fc9aac978ec5820aad5eb5a27bd27ef5d096852a6a91', 1, 'pending', 1798366206513, 32503680000000, NULL, NULL, NULL, '15edd8262938ef027d9dca50fbd85891787d037c764d6c5ce31e6649a85f1c03 6c390abc9bc3b3c3e155364f52b2f8178525706733a13e43099106d5c84dbf13 f510227b3a24baeadbbb385a9583f10f800ab3d9db3d5c6b0ba3ee8aefa1c1f0', NULL, '{"tool":"refund","input":{"all":[null,true,-1,2.5,"é",{"a":2,"b":1}],"amount":0},"input_is_whole":true,"input_is_redacted":false,"user":"u-17","server":"billing","scope":null,"reason":"refunds need a manager","rule":null,"needs_another_person":false}');
INSERT INTO tower_tool_approvals VALUES ('271f7bf483bc00fc', '4fb1e760abb9a9bfc82a0631c3d78456fe600b074223f04aec8cd9137dc9d495', 1, 'approved', 1798366206520, 32503680000000, 1798366206550, NULL, NULL, '15edd8262938ef027d9dca50fbd85891787d037c764d6c5ce31e6649a85f1c03 6c390abc9bc3b3c3e155364f52b2f8178525706733a13e43099106d5c84dbf13 f510227b3a24baeadbbb385a9583f10f800ab3d9db3d5c6b0ba3ee8aefa1c1f0', '{"answer":"edit","input":{"amount":50},"by":"u-2","comment":"a part"}', '{"tool":"refund","input":{"all":[null,true,-1,2.5,"é",{"a":2,"b":1}],"amount":1},"input_is_whole":true,"input_is_redacted":false,"user":"u-17","server":"billing","scope":null,"reason":"refunds need a manager","rule":null,"needs_another_person":false}');
INSERT INTO tower_tool_approvals VALUES ('e21f1581deef749a', 'c349d800ce9c0bf0cfbedae4a110977a4c8f63f0636a01b6ddfc0073b09dc4c0', 1, 'declined', 1798366206527, 32503680000000, 1798366206553, NULL, NULL, '15edd8262938ef027d9dca50fbd85891787d037c764d6c5ce31e6649a85f1c03 6c390abc9bc3b3c3e155364f52b2f8178525706733a13e43099106d5c84dbf13 f510227b3a24baeadbbb385a9583f10f800ab3d9db3d5c6b0ba3ee8aefa1c1f0', '{"answer":"decline","message":"too much"}', '{"tool":"refund","input":{"all":[null,true,-1,2.5,"é",{"a":2,"b":1}],"amount":2},"input_is_whole":true,"input_is_redacted":false,"user":"u-17","server":"billing","scope":null,"reason":"refunds need a manager","rule":null,"needs_another_person":false}');
INSERT INTO tower_tool_approvals VALUES ('930288952f46ee52', '3f19818c635ce777ee8347f71ed8e978e994ce276cf526c3bee9c257a72e9646', 1, 'claimed', 1798366206535, 32503680000000, 1798366206564, 'b75f119ce73703bf 85003', NULL, '15edd8262938ef027d9dca50fbd85891787d037c764d6c5ce31e6649a85f1c03 6c390abc9bc3b3c3e155364f52b2f8178525706733a13e43099106d5c84dbf13 f510227b3a24baeadbbb385a9583f10f800ab3d9db3d5c6b0ba3ee8aefa1c1f0', '{"answer":"once"}', '{"tool":"refund","input":{"all":[null,true,-1,2.5,"é",{"a":2,"b":1}],"amount":3},"input_is_whole":true,"input_is_redacted":false,"user":"u-17","server":"billing","scope":null,"reason":"refunds need a manager","rule":null,"needs_another_person":false}');
INSERT INTO tower_tool_approvals VALUES ('d2bbf4b669c091cb', 'd67d6d4ced74b21cd58515d0b84db547303141684a50c7d018ac55751413d8ae', NULL, 'ended', 1798366206542, 32503680000000, 1798366206566, 'b75f119ce73703bf 85000', 'ok', '15edd8262938ef027d9dca50fbd85891787d037c764d6c5ce31e6649a85f1c03 6c390abc9bc3b3c3e155364f52b2f8178525706733a13e43099106d5c84dbf13 f510227b3a24baeadbbb385a9583f10f800ab3d9db3d5c6b0ba3ee8aefa1c1f0', '{"answer":"once"}', '{"tool":"refund","input":{"all":[null,true,-1,2.5,"é",{"a":2,"b":1}],"amount":4},"input_is_whole":true,"input_is_redacted":false,"user":"u-17","server":"billing","scope":null,"reason":"refunds need a manager","rule":null,"needs_another_person":false}');
INSERT INTO tower_tool_budgets VALUES ('4df3c90617f35b92cd4bb79d89746db86f11bd654a39b89abc1f16632cc5e4ff', 1, 32503680000000);
INSERT INTO tower_tool_budgets VALUES ('6eb9cdfdbdf9cc6b4e1c6e5b292f0795a2ac81d12fe536393d91f7c11f13a07b', 1, 32503680000000);
INSERT INTO tower_tool_budgets VALUES ('8aef83be5429c229ff69c17a8ac3ff7ea68aac4928e6bf760f93f065ededb4ec', 1, 32503680000000);
INSERT INTO tower_tool_budgets VALUES ('b6cbd76b547e3baa13d7e8745cdeadd12fc5aa51c21288b645f409fc02c54ef0', 1, 32503680000000);
INSERT INTO tower_tool_budgets VALUES ('70985af442486806c8a0f3544b24f8760533b75c4783c1f6ab237bfac3f4b89a', 1, 32503680000000);
INSERT INTO tower_tool_budgets VALUES ('5957ef0d5dd78a61e9c39c053cf51d17e0e741b9413ac88f7eb42cd269818a6e', 1, 32503680000000);
INSERT INTO tower_tool_charges VALUES ('70985af442486806c8a0f3544b24f8760533b75c4783c1f6ab237bfac3f4b89a', 4025036602342411889, 1, 32503680000000);
INSERT INTO tower_tool_charges VALUES ('5957ef0d5dd78a61e9c39c053cf51d17e0e741b9413ac88f7eb42cd269818a6e', -14674275524435137, 1, 32503680000000);
