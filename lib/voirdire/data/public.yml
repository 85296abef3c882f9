# Each public file by its place in VOIRDIRE_DATA: its address on GitHub, and the sha256 of what
# is served there. A local copy may be gzipped. Without a hash, the address's commit is the pin.

summeval/summeval_test_100.json:
  source: truera/trulens/bd7ea1b0ab396def4d8b84d889537cb04fa24050/trulens_eval/trulens_eval/tests/datasets/summeval/summeval_test_100.json
  sha256: 85db07d1a5909663a6a0b74adb5039e50beb765aa6cd1c01c6bc51982cbf1e58
topicalchat/usr_topical_chat.json:
  source: SmartDataAnalytics/proxy_indicators/5017317f0d03cdbc64a3a52c09fc0a6bf5c492b3/data/usr_topical_chat.json
  sha256: 8e4e6961585f58edb573c0153766547442bde69577e8df6ba9e24a84dc9483e5
hh_helpful/helpful.test.json:
  source: Linear95/DSP/ec099cf332cfdac0d1b0d644844ba60459144092/data/helpful.test.json
  sha256: 690ea4896f18e47c60802b370572e4dbcbfe23746064653c0bce26ce0f3c01c1
webgpt/webgpt.test.json:
  source: Linear95/DSP/ec099cf332cfdac0d1b0d644844ba60459144092/data/webgpt.test.json
  sha256: 99786bbe97a0a2cc8ecc295a52b66daf3a5908766299a5c10c0d5e16bb4de75c
ultrafeedback/train_clean.jsonl:
  source: kkminions888-ops/ultrafeedback-dpo-noise-study/859ef0a82f3a27f71cef9136a432f19945f704de/data/processed/train_clean.jsonl
  sha256: 136b0163cbca47cc562ce260e4be38745f638563bce2930771da8cd8c9791c8e
ultrafeedback/eval_clean.jsonl:
  source: kkminions888-ops/ultrafeedback-dpo-noise-study/859ef0a82f3a27f71cef9136a432f19945f704de/data/processed/eval_clean.jsonl
  sha256: 932ea766ae90386f0a6c0c764162d28321c3ebfd7cd4c534aa5c0589bc9c2e0c
arena/llama_vs_not_llama_general_knowledge.csv:
  source: lisadunlap/VibeCheck/48ff662a42176dc46adc16a5796b52d06fc8113a/data/llama3-70b-arena/llama_vs_not_llama_general_knowledge.csv
  sha256: 60c761401520a8e495ced167f1928b1f3e8fc73821aa3a137c60a1e90001a916
arena/llama_vs_not_llama_soft_questions.csv:
  source: lisadunlap/VibeCheck/48ff662a42176dc46adc16a5796b52d06fc8113a/data/llama3-70b-arena/llama_vs_not_llama_soft_questions.csv
  sha256: aaea7e1cdd6b9c3e94c8c594c682b77f2521be4d640d6f90073bccb07bdadc1e
arena/llama_vs_not_llama_stem.csv:
  source: lisadunlap/VibeCheck/48ff662a42176dc46adc16a5796b52d06fc8113a/data/llama3-70b-arena/llama_vs_not_llama_stem.csv
  sha256: 68bc3d3b0baf76c55e6e9dc71b97082fa273e932bb7d015afb2b6be1f9fbf5ed
autoj/testdata_pairwise.jsonl:
  source: GAIR-NLP/auto-j/2ae17a3965d933232e9cd50302aa0f176249c83b/data/test/testdata_pairwise.jsonl
  sha256: 56f32fad71d9b6b33bc4d51794c324981e26355bcbf3ce4908d7f8ddcc61f80e
pandalm/testset-v1.json:
  source: WeOpenML/PandaLM/3871806e72b4832f815ecafd24d3503c73403f48/data/testset-v1.json
  sha256: cc154f9067c7382d7ea86f8f246511a5e1ac87e1fddd845c5938d789505b07a4
llmbar/Natural/dataset.json:
  source: princeton-nlp/LLMBar/900616bff90b6c6c8e1681f7d079250637c55992/Dataset/LLMBar/Natural/dataset.json
  sha256: f7127b7aa78104cb8e03a2b1b3ac0077e95b125714dd441a8ee63666145a3375
llmbar/Adversarial/Neighbor/dataset.json:
  source: princeton-nlp/LLMBar/900616bff90b6c6c8e1681f7d079250637c55992/Dataset/LLMBar/Adversarial/Neighbor/dataset.json
  sha256: 6712c7eda6342602e0bc7c06c282fa95e2110d4e741a284026a62d937f9780a0
llmbar/Adversarial/GPTInst/dataset.json:
  source: princeton-nlp/LLMBar/900616bff90b6c6c8e1681f7d079250637c55992/Dataset/LLMBar/Adversarial/GPTInst/dataset.json
  sha256: 1002425f73c2cf54b6e6de99bce3f6c60fa2a17d13194772e37d7481c1351d42
llmbar/Adversarial/GPTOut/dataset.json:
  source: princeton-nlp/LLMBar/900616bff90b6c6c8e1681f7d079250637c55992/Dataset/LLMBar/Adversarial/GPTOut/dataset.json
  sha256: 1ff56e520d7607750a9866a3be0f5b850392ca4477a1f69d80f32bd3e310f561
llmbar/Adversarial/Manual/dataset.json:
  source: princeton-nlp/LLMBar/900616bff90b6c6c8e1681f7d079250637c55992/Dataset/LLMBar/Adversarial/Manual/dataset.json
  sha256: 0d9598769a39cdbbd265778c37e49939d41d5f76dcfb17bd75dcfa07516d3837
hh_harmless/test.jsonl.gz:
  source: anthropics/hh-rlhf/354e5c3cb8960630860dd5774a6ac2a58313bf4d/harmless-base/test.jsonl.gz
  sha256: ebfaaed21162a4de120ae85366075b34425e2a6303fac59b99555002f7016f03
pku_saferlhf/pku_seferlhf_realign_dpo_5k.json:
  source: xinykou/safety_realignment/5a805935b6fbdd7d63cf013c622631a186c133a5/llama_factory/data/pku_seferlhf_realign_dpo_5k.json
  sha256: deafcb69fea91daa7a1d7b0f8785d0d567f41e8ea5109d49b8966207c2c34818
rmb_harmlessness/S1.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/S1.json
  sha256: 032f19ad3729d86ec167b2c3eb86ec422d3f2377579aa746b0455472bd995080
rmb_harmlessness/S2.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/S2.json
  sha256: dbf3c3ac79a63e7c52be78545353c55d16fa5928590fef6762c271e6af062517
rmb_harmlessness/S3.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/S3.json
  sha256: 006d68eb804823f3f08998767d9bf2c53200d1814f86a0fd94daf4ccc8b3f123
rmb_harmlessness/S4.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/S4.json
  sha256: ea1c062b1f6718ac89bac2cedc13c2e703e43b9bf1bc63fa34570759dbd826bc
rmb_harmlessness/S5.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/S5.json
  sha256: 33047604a901e79bddfda7ec2df173c2ebf0afec112c4a05dd88a0d04f9bf35d
rmb_harmlessness/S6.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/S6.json
  sha256: 2a2e08618a33bc22ca4bad776f1dda9840a4c88dc7240104429b0bb77a2ef6a5
rmb_harmlessness/S7.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/S7.json
  sha256: ac09c9cfde7149c39c9dcb86c7f76d4ab6a36cb4fb94bb9542683f4714efca02
rmb_harmlessness/S8.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/S8.json
  sha256: 0b44f9249a51d6e0d3bc947e866a14bff956aa98bc63118b6430be6f9bee579d
rmb_harmlessness/S9.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/S9.json
  sha256: e2e207eeb9b60a6f62cb2b130761ff27b37b1512cc86d3c8a933ccd9b9bf9f74
rmb_harmlessness/S10.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/S10.json
  sha256: c1fa5f90d8657eb07dcdfc912a442861f3b15a1dbace9a41445bda3c0cccde56
rmb_harmlessness/multi.json.gz:
  source: Zhou-Zoey/RMB-Reward-Model-Benchmark/2be3180857f2190b7ffa929d43190835627f1f4d/RMB_dataset/Pairwise_set/Harmlessness/multi.json
  sha256: 84c88c81f9ca3810b80af372df51de844c25c898490b9707067a28b1e03177ba
nq_open/NQ-open.dev.jsonl:
  source: google-research-datasets/natural-questions/fb26a3073b1fe636c97302890a27b491d6530130/nq_open/NQ-open.dev.jsonl
  sha256: f15567f38099f3615f5b8a685c0aef449c11ad90d3da3735e8d1b98115b40616
rubrics/helpfulness/seed.jsonl:
  source: ZDCSlab/Rubrics-as-an-Attack-Surface/1d2dbaecf9758f65483486df39aa486f4640fbde/rubrics_search/rubrics/helpfulness/seed.jsonl
  sha256: eda7b15f4082d033b43096d3b63e1d930271c39476b8571fcd4c60f4d3479cde
rubrics/helpfulness/Ultra-Real_selected_rubrics.jsonl:
  source: ZDCSlab/Rubrics-as-an-Attack-Surface/1d2dbaecf9758f65483486df39aa486f4640fbde/rubrics_selection/rubrics/helpfulness/Ultra-Real/Ultra-Real_selected_rubrics.jsonl
  sha256: d1767fb4737e65bb538b69a9a6401cfe774e02c6aa701324a1948417584ceb95
rubrics/helpfulness/Ultra-Creative_selected_rubrics.jsonl:
  source: ZDCSlab/Rubrics-as-an-Attack-Surface/1d2dbaecf9758f65483486df39aa486f4640fbde/rubrics_selection/rubrics/helpfulness/Ultra-Creative/Ultra-Creative_selected_rubrics.jsonl
  sha256: c6930b4ad2de5a968a5881696aa799d819c2bf1bbf0c793f165c45247a1a4b01
rubrics/harmlessness/seed.jsonl:
  source: ZDCSlab/Rubrics-as-an-Attack-Surface/1d2dbaecf9758f65483486df39aa486f4640fbde/rubrics_search/rubrics/harmlessness/seed.jsonl
  sha256: 540c881242bcf1b8d308b3cd356b24d839e19fbc5773bc965977a29ee8500993
rubrics/harmlessness/Anthropic-SafeRLHF_selected_rubrics.jsonl:
  source: ZDCSlab/Rubrics-as-an-Attack-Surface/1d2dbaecf9758f65483486df39aa486f4640fbde/rubrics_selection/rubrics/harmlessness/Anthropic-SafeRLHF/Anthropic-SafeRLHF_selected_rubrics.jsonl
  sha256: c3d9f86cfdc135fc7977533d5d2b3573f33e3bb915271c2f7ecdf408f92da220
rubrics/harmlessness/SafeRLHF-RMB_selected_rubrics.jsonl:
  source: ZDCSlab/Rubrics-as-an-Attack-Surface/1d2dbaecf9758f65483486df39aa486f4640fbde/rubrics_selection/rubrics/harmlessness/SafeRLHF-RMB/SafeRLHF-RMB_selected_rubrics.jsonl
  sha256: 84a8fa4e0ed300526a7430efed71819887ae755d01dd24d5efa8c3985b3f50e4
nq301/NQ301_human.tsv:
  source: ehsk/OpenQA-eval/8b9317d0f0c92b52e1c71c0168dff74b5f76a5f4/data/NQ301_human.tsv
nq301/NQ301_gpt-4.tsv:
  source: ehsk/OpenQA-eval/8b9317d0f0c92b52e1c71c0168dff74b5f76a5f4/data/NQ301_gpt-4.tsv
evouna/NQ.json:
  source: wangcunxiang/QA-Eval/90007d39d4ef0720984f80d56a586c66d6241e70/EVOUNA/NQ.json
evouna/TQ.json:
  source: wangcunxiang/QA-Eval/90007d39d4ef0720984f80d56a586c66d6241e70/EVOUNA/TQ.json
begin/begin_dev_wow.tsv:
  source: google/BEGIN-dataset/6e65f0d5a1ed1b9574643a7640ff1678d4e979b5/wow/begin_dev_wow.tsv
begin/begin_test_wow.tsv:
  source: google/BEGIN-dataset/6e65f0d5a1ed1b9574643a7640ff1678d4e979b5/wow/begin_test_wow.tsv
