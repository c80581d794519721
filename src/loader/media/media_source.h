// A media dataset under a contract: its lengths for the plan, and its samples laid out.
#pragma once

#include "dataset/lengths.h"
#include "dataset/media/media_dataset.h"
#include "media/items.h"
#include "plan/run.h"

namespace headrace {

struct LaidOut {
  uint64_t document = 0;
  uint64_t epoch = 0;
  std::shared_ptr<const OpenSample> sample;
  std::vector<media::Element> elements;

  const media::Part& part_of(const media::Element& element) const {
    return sample->sample().parts[element.part];
  }
};

// Thread-safe. Positions rise with the documents, but are not counted through the dataset.
class MediaSource final : public Lengths {
 public:
  MediaSource(std::shared_ptr<const MediaDataset> dataset, const std::string& name, uint64_t seed,
              std::string contract);

  const MediaDataset& dataset() const { return *dataset_; }
  const media::Contract& contract() const { return contract_; }
  // Equal wherever the same document and epoch give the same jobs.
  const std::string& id() const { return id_; }
  static std::string id_of(const std::string& name, uint64_t seed, const SourceFacts& facts);
  // It reads a sample of the records.
  SourceFacts facts() const;
  uint64_t mean_bytes() const { return dataset_->stored_bytes() / dataset_->samples(); }

  DocumentStarts of_documents(Interval documents) const override;
  DocumentStarts covering(Interval tokens) const override { return of_documents(tokens); }
  std::vector<Traits> traits_of(std::span<const Piece> pieces) const override;
  std::vector<uint32_t> cut(const Piece& piece, uint32_t row) const override;

  uint64_t key_of(uint64_t document, uint64_t epoch) const;
  LaidOut open(uint64_t document, uint64_t epoch) const;
  media::Job job_of(const LaidOut& laid_out, const media::Element& item) const;
  // For each piece, its tokens after the first that carry loss.
  std::vector<uint64_t> labels_of(std::span<const Piece> pieces, uint64_t epoch) const;

  // The numbers of the items that lie in a piece.
  std::vector<uint32_t> items_in(std::span<const media::Element> elements,
                                 const Piece& piece) const;

 private:
  using Use = std::function<void(size_t, const media::Sample&, std::vector<media::Element>&)>;

  void for_each_laid_out(std::span<const Piece> pieces, uint64_t epoch, const Use& use) const;

  std::shared_ptr<const MediaDataset> dataset_;
  std::string contract_text_;
  media::Contract contract_;
  uint64_t key_;
  std::string id_;
};

}  // namespace headrace
